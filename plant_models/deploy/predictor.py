"""A trained model ready for photos, whether it comes from a run or from an export."""

import timeit
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from plant_models import backend
from plant_models.data.batches import collate
from plant_models.data.cache import Arrays
from plant_models.data.stream import Photo, prepared_photos
from plant_models.deploy import saved_model
from plant_models.errors import PlantModelsError
from plant_models.evaluation.metrics import softmax
from plant_models.parallel import chunks
from plant_models.runs import FORMAT_VERSION, Run, read_record
from plant_models.settings import Preparation

EXPORT_RECORD = "plant_models.json"


def export_record(run: Run) -> dict[str, Any]:
    """What travels with an export."""
    return {
        "format_version": FORMAT_VERSION,
        "model": run.settings.model,
        "recipe": run.settings.recipe,
        "data": run.data["name"],
        "classes": run.classes,
        "preparation": asdict(run.preparation),
        "batch_size": run.settings.inference_size,
    }


@dataclass(frozen=True)
class Predictor:
    """Load once with `Predictor.open`, then pass it to `predict` as often as you like."""

    classes: list[str]
    preparation: Preparation
    batch_size: int
    probabilities: Callable[[Arrays], np.ndarray]  # of a batch of prepared photos

    @classmethod
    def open(cls, model: Run | str | Path) -> "Predictor":
        if isinstance(model, Run):
            return cls._of_run(model)
        path = Path(model)
        if (path / EXPORT_RECORD).is_file():
            return cls._of_export(path)
        if (path / "config.json").is_file():
            return cls._of_run(Run.open(path))
        raise PlantModelsError(f"{path} is neither a run nor an export. Name a folder that train or export wrote.")

    @classmethod
    def _of_run(cls, run: Run) -> "Predictor":
        backend.start()
        from plant_models.architectures.networks import inputs_for, load_network

        model = load_network(run.model_file, run.settings)
        logits = backend.compiled(model)
        return cls(
            run.classes,
            run.preparation,
            run.settings.inference_size,
            lambda batch: softmax(logits(inputs_for(model, batch))),
        )

    @classmethod
    def _of_export(cls, folder: Path) -> "Predictor":
        record = read_record(folder / EXPORT_RECORD)
        try:
            return cls(
                record["classes"], Preparation(**record["preparation"]), record["batch_size"], saved_model.load(folder)
            )
        except PlantModelsError:
            raise
        except Exception as error:  # TensorFlow and protobuf each raise their own kinds for a damaged file
            raise PlantModelsError(f"{folder} is damaged ({str(error)[:200]}). Export it again.") from None

    def answers(self, paths: Iterable[Path]) -> Iterator[tuple[Photo, np.ndarray]]:
        """Each photo in order with its probabilities, which are NaN for one that cannot be read."""
        for photos in chunks(prepared_photos(paths, self.preparation), self.batch_size):
            read = np.array([not photo.error for photo in photos])
            probabilities = np.full((len(photos), len(self.classes)), np.nan)
            if read.any():
                probabilities[read] = self.probabilities(collate([photo.arrays for photo in photos if not photo.error]))
            yield from zip(photos, probabilities, strict=True)

    def milliseconds(self, photo: Path) -> float:
        """The median time for one photo that is already prepared."""
        batch = collate([each.arrays for each in prepared_photos([photo], self.preparation)])
        return 1000 * float(np.median(timeit.repeat(lambda: self.probabilities(batch), repeat=15, number=1)))
