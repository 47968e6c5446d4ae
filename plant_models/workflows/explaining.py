"""What the commands that draw heatmaps share: a run's model, ready to be explained on a stream of photos."""

from collections.abc import Iterable, Iterator

from plant_models.data.batches import collate
from plant_models.data.stream import Photo
from plant_models.deploy.keras_runtime import load_model
from plant_models.explanations.explainer import ExplainedModel, ExplainerGroup, Explanations
from plant_models.parallel import chunks
from plant_models.runs import Run


def explained_model(run: Run, layer: str | None = None, seed: int = 0) -> ExplainedModel:
    return ExplainedModel(load_model(run), run.spec, run.preprocessing, layer, seed)


def explained_batches(
    group: ExplainerGroup, photos: Iterable[Photo], target: int | None = None
) -> Iterator[tuple[Explanations, list[Photo]]]:
    for batch in chunks(photos, group.model.preprocessing.kind.inference_size):
        yield group(collate([photo.arrays for photo in batch]), target), batch
