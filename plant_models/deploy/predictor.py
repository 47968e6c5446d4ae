"""A trained model ready for photos, whether it comes from a run or from an export."""

import timeit
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import batched
from pathlib import Path
from typing import Any

import numpy as np

from plant_models.data.batches import collate
from plant_models.data.stream import Photo, prepared_photos
from plant_models.deploy.formats import Format, format_of
from plant_models.deploy.inference import fastest_network
from plant_models.deploy.runtime import Batched, Runtime, batch_size_for
from plant_models.errors import PlantModelsError
from plant_models.evaluation.calibration import Calibration
from plant_models.inputs import Preprocessing
from plant_models.reasons import REASONS
from plant_models.runs import Run, RunLike, is_run, open_run, read_record
from plant_models.tasks import SingleLabel, Task, task_of


@dataclass(frozen=True)
class Answer:
    photo: Photo
    probabilities: np.ndarray  # NaN for a photo that cannot be read
    status: str  # ok, unsure or error
    distance: float = np.nan  # from the training photos; above 1 it is refused
    reason: str = ""  # why it is unsure


@dataclass(frozen=True)
class Predictor:
    """Load once with `Predictor.open`, then pass it to `predict` as often as you like."""

    classes: list[str]
    preprocessing: Preprocessing
    answer: Runtime
    task_record: dict[str, Any] = field(default_factory=lambda: {"name": SingleLabel.name})

    @classmethod
    def open(cls, model: RunLike) -> Predictor:
        if not isinstance(model, Run) and (kind := format_of(Path(model))):
            return cls._of_export(Path(model), kind)
        if not is_run(model):
            raise PlantModelsError(f"{model} is neither a run nor an export. Name what train or export wrote.")
        run = open_run(model)
        return cls.of_network(run, fastest_network(run))

    @classmethod
    def of_network(cls, run: Run, network: Runtime) -> Predictor:
        calibration, size = Calibration.of(run), batch_size_for(network, run.preprocessing)
        answer = Batched(lambda batch: calibration.postprocess(network(batch)), size)
        return cls(run.classes, run.preprocessing, answer, run.task_record)

    @property
    def task(self) -> Task:
        return task_of(self.classes, self.task_record)

    @classmethod
    def _of_export(cls, path: Path, kind: Format) -> Predictor:
        try:
            record = read_record(path, kind.reader.read_record(path))
            runtime, complete = kind.reader.load(path), record.get("complete_answers", dict)
            preprocessing, task = Preprocessing(**record["preparation"]), record.get("task", {"name": SingleLabel.name})
            return cls(record["classes"], preprocessing, lambda batch: complete(runtime(batch)), task)
        except PlantModelsError, ModuleNotFoundError:
            raise
        except Exception as error:  # each runtime raises its own kinds for a damaged file
            raise PlantModelsError(
                f"{path} is damaged, or is not from plant-models ({str(error)[:200]}). Export it again."
            ) from None

    def answers(self, paths: Iterable[Path]) -> Iterator[Answer]:
        return self.answers_to(prepared_photos(paths, self.preprocessing))

    def answers_to(self, photos: Iterable[Photo]) -> Iterator[Answer]:
        for some in batched(photos, batch_size_for(self.answer, self.preprocessing)):
            answers = self._answer_all([photo for photo in some if not photo.error])
            for photo in some:
                yield Answer(photo, np.full(len(self.classes), np.nan), "error") if photo.error else next(answers)

    def _answer_all(self, photos: list[Photo]) -> Iterator[Answer]:
        given = self.answer(collate([photo.arrays for photo in photos]))
        for index, photo in enumerate(photos):
            status = "unsure" if given["unsure"][index] else "ok"
            yield Answer(
                photo, given["probabilities"][index], status, given["distance"][index], REASONS[given["reason"][index]]
            )

    def milliseconds(self, photo: Path) -> float:
        """The median time for one photo that is already prepared."""
        batch = collate([each.arrays for each in prepared_photos([photo], self.preprocessing)])
        times: list[float] = []
        while len(times) < 5 or sum(times) < 0.25:
            times.append(timeit.timeit(lambda: self.answer(batch), number=1))
        return 1000 * float(np.median(times))
