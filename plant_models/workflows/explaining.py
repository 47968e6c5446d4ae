"""What the commands that draw heatmaps share: a run's model, ready to be explained on a stream of photos."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import batched
from pathlib import Path
from typing import Any

import numpy as np

from plant_models.data.batches import collate
from plant_models.data.stream import Photo
from plant_models.deploy.keras_runtime import load_model
from plant_models.evaluation.calibration import Calibration
from plant_models.explanations.explainer import ExplainedModel, ExplainerGroup, Explanations
from plant_models.runs import Run


def explained_model(run: Run, layer: str | None = None, seed: int = 0, network: Any = None) -> ExplainedModel:
    """`network` saves loading the run's model again."""
    return ExplainedModel(network or load_model(run), run.spec, run.preprocessing, layer, seed)


def explained_batches(
    group: ExplainerGroup, photos: Iterable[Photo], target: int | Mapping[Path, int] | None = None
) -> Iterator[tuple[Explanations, list[Photo]]]:
    """`target` is the class to explain, or one for each photo. The default is the predicted one."""
    for batch in batched(photos, group.model.preprocessing.kind.inference_size):
        targets = np.array([target[photo.path] for photo in batch]) if isinstance(target, Mapping) else target
        yield group(collate([photo.arrays for photo in batch]), targets), list(batch)


def with_each_disease(
    group: ExplainerGroup, batches: Iterable[tuple[Explanations, list[Photo]]], calibration: Calibration
) -> Iterator[tuple[Explanations, list[Photo]]]:
    """For a multi-label model: a photo at a time, once for each class that its answer names."""
    for explanations, batch in batches:
        chosen = calibration.task.chosen(calibration.postprocess(explanations.outputs)["probabilities"])
        for index, target in np.argwhere(chosen):
            yield from explained_batches(group, [batch[index]], int(target))
