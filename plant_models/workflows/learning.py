"""Training one network for a run: from its starting weights, on some of its photos, with what others can teach it."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from plant_models.architectures.architecture import Architecture
from plant_models.architectures.networks import finish_network, inference_form, spec_of
from plant_models.console import log
from plant_models.data.batches import gather
from plant_models.data.cached_views import Views
from plant_models.data.dataset import Dataset, prepare_dataset
from plant_models.deploy.keras_runtime import load_model
from plant_models.evaluation.calibration import Calibration
from plant_models.runs import Run
from plant_models.training.examples import training_examples, validation_examples
from plant_models.training.loop import Trainer
from plant_models.training.pseudo_labels import surest_guesses
from plant_models.training.warm_start import start_from
from plant_models.workflows.calibrating import scorer
from plant_models.workflows.origins import Origins

_PHOTOS_FOR_RESTORING = 16


@dataclass(frozen=True)
class Watching:
    """What only the training of the final model has."""

    on_history: Callable[[pd.DataFrame], None] = lambda history: None
    callbacks: Sequence[Any] = ()
    finish: bool = False


@dataclass
class Learner:
    """Building a large network takes long, so one is trained again and again from the same start."""

    run: Run
    architecture: Architecture
    network: Any
    dataset: Dataset
    origins: Origins
    unlabelled: Dataset | None
    work: Path  # a folder for checkpoints
    scope: Callable[[], AbstractContextManager[Any]]  # the one that the network was built in

    def __post_init__(self) -> None:
        self._trainer = Trainer(self.network, self.architecture, self.run.spec, self.run.task, self.run.settings)
        self._untrained = self._trainer.state() if self.dataset.table["fold"].any() else {}

    def fit(self, photos: pd.DataFrame, checkpoint: Path, watching: Watching, afresh: bool = False) -> pd.DataFrame:
        """Trains the network on `photos` and returns the history. With `afresh` it ignores the earlier run's model."""
        self._trainer.assign(self._untrained)
        is_warm = bool(self.origins.start and not afresh)
        if is_warm:
            self._start_from_earlier(photos)
        guesses = self._taught
        if guesses is None and self.unlabelled:
            log.info("Training on the labelled photos first, to guess the others.")
            self._fit(photos, self.work / f"before-{checkpoint.name}", Watching(finish=watching.finish), is_warm)
            guesses, is_warm = self._own_guesses(self.unlabelled), True
        return self._fit(photos, checkpoint, watching, is_warm, guesses)

    def as_it_stands(self) -> tuple[Run, Any]:
        """The run and the float32 model to score with. A slow backbone is shared, since its tokens are cached."""
        arguments = self.architecture, self.run.settings, self.network
        model = (
            inference_form(*arguments) if self.run.spec.slow_backbone else finish_network(*arguments, self.run.classes)
        )
        return replace(self.run, spec=spec_of(self.architecture, self.run.settings, model)), model

    def _fit(
        self,
        photos: pd.DataFrame,
        checkpoint: Path,
        watching: Watching,
        is_warm: bool,
        guesses: pd.DataFrame | None = None,
    ) -> pd.DataFrame:
        dataset, task, settings = self.dataset, self.run.task, self.run.settings
        val = dataset.table[dataset.table["split"] == "val"]
        # Validation photos of the first source cannot tell when a model has learnt another.
        keep_last = bool(dataset.table["fold"].any() or self.unlabelled)
        views = Views.for_run(dataset, self.run)
        train = training_examples(views, photos, task, settings, guesses)
        held_out = validation_examples(views, val, task, settings) if len(val) else None
        with self.scope():
            trainer = replace(self._trainer, keep_last=keep_last, is_warm=is_warm)
            return trainer.fit(
                dataset.store, train, held_out, checkpoint, watching.on_history, watching.callbacks, watching.finish
            )

    def _start_from_earlier(self, photos: pd.DataFrame) -> None:
        assert self.origins.start
        pictures = gather(self.dataset.store, sorted(photos["digest"])[:_PHOTOS_FOR_RESTORING]).get("image")
        classes = self.origins.start.classes, self.run.classes
        start_from(self._earlier_model, self.network, self.architecture, self.run.spec, classes, pictures)

    @cached_property
    def _earlier_model(self) -> Any:
        assert self.origins.start
        return load_model(self.origins.start)

    @cached_property
    def _taught(self) -> pd.DataFrame | None:
        """The teacher's probabilities for the training photos and the unlabelled ones, by digest."""
        if not (teacher := self.origins.teacher):
            return None
        log.info(f"Asking the teacher, {teacher.title}.")
        score, temperature, tables = scorer(teacher, load_model(teacher)), Calibration.of(teacher).temperature, []
        for ours in filter(None, [self.dataset.subset(self.dataset.table["split"] == "train"), self.unlabelled]):
            photos = ours.table.drop_duplicates("digest")
            source = replace(ours.source, table=photos[["path", "label", "group", "split"]].reset_index(drop=True))
            theirs = prepare_dataset(source, teacher.preprocessing)
            logits = score(theirs, theirs.table["digest"], teacher.settings.precision)["logits"]
            tables.append(
                pd.DataFrame(teacher.task.probabilities(logits / temperature), theirs.table["digest"], teacher.classes)
            )
        return pd.concat(tables)[self.run.classes].astype(np.float32)

    def _own_guesses(self, photos: Dataset) -> pd.DataFrame:
        digests = photos.table["digest"]
        logits = scorer(*self.as_it_stands())(photos, digests, self.run.settings.precision)["logits"]
        kept, targets = surest_guesses(self.run.task, self.run.task.probabilities(logits))
        log.info(f"Training again, with the {kept.sum()} surest guesses for the {len(kept)} unlabelled photos.")
        return pd.DataFrame(targets[kept], digests[kept], self.run.classes)
