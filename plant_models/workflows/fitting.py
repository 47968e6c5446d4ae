"""The work of `train`, once it has a folder: build the network, record the run, fit, and write the results."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from plant_models import backend
from plant_models.architectures.architecture import Architecture
from plant_models.architectures.networks import build_network, finish_network, spec_of
from plant_models.class_roles import healthy_classes
from plant_models.console import log
from plant_models.data.dataset import Dataset
from plant_models.data.findings import examine
from plant_models.deploy.keras_runtime import save_model
from plant_models.devices import library_versions, unused_gpu
from plant_models.errors import WeightsUnavailable, some
from plant_models.files import write_arrays, write_table
from plant_models.runs import Run
from plant_models.settings import SAMPLE, Settings
from plant_models.tasks import Grade, MultiLabel
from plant_models.training.recipes import resolve
from plant_models.workflows.calibrating import score_and_calibrate
from plant_models.workflows.cross_validation import out_of_fold
from plant_models.workflows.learning import Learner, Watching
from plant_models.workflows.origins import Origins
from plant_models.workflows.run_folder import CHECKPOINT, WORK, remove_checkpoints, run_outputs
from plant_models.workflows.score_notes import more_photos_note, split_notes
from plant_models.workflows.scoring import write_scores

_PART_WORDS = {"train": "training", "val": "validation", "test": "test"}
_RANDOM_START = "The ImageNet weights could not be fetched, so this run on the sample starts from random weights."


@dataclass(frozen=True)
class Fitting:
    """What the user asked for. Only `architecture` and `options` decide the settings."""

    architecture: Architecture
    options: Mapping[str, Any]
    callbacks: Sequence[Any] = ()
    tensorboard: Path | None = None
    finish: bool = False
    origins: Origins = field(default_factory=Origins)

    def into(self, folder: Path, dataset: Dataset, given: str, settings: Settings, run: Run | None) -> Run:
        """`run` is the unfinished one to go on with, and `given` the fingerprint of the data as the user gave it."""
        task, device = dataset.task(settings), backend.current_device()
        healthy, notes = healthy_classes(task.classes, settings.healthy), self.origins.check(task)
        unlabelled = self.origins.unlabelled_beside(dataset)
        replicas = backend.replicas(settings.gpus)
        try:
            with replicas():
                network = build_network(self.architecture, settings, task.output_count, task.classes)
        except WeightsUnavailable:
            if run or dataset.source.location != SAMPLE or "weights" in self.options:
                raise
            return self.into(
                folder, dataset, given, resolve(self.architecture, {**self.options, "weights": "random"}, device), None
            )
        if run is None:
            spec, source = spec_of(self.architecture, settings, network), dataset.source
            notes = [*examine(dataset).serious, *notes, *split_notes(task, dataset.table)]
            if self.architecture.backbone and not spec.pretrained and "weights" not in self.options:
                notes.append(_RANDOM_START)
            data: dict[str, Any] = {
                "name": source.name,
                "location": source.location,
                "fingerprint": dataset.fingerprint,
            }
            data |= {"given": given, "unreadable": dataset.unreadable, "origins": self.origins.record}
            run = Run(
                folder, settings, spec, settings.preprocessing, task.classes, dict(self.options), data, notes,
                asdict(device), library_versions(), task.record,
            )  # fmt: skip
            _start(run, dataset, self.origins.inherited(dataset, unlabelled))
        _announce(run, dataset.table, healthy)
        learner = Learner(run, self.architecture, network, dataset, self.origins, unlabelled, folder / WORK, replicas)
        return self._train_and_score(learner)

    def _train_and_score(self, learner: Learner) -> Run:
        run, dataset = learner.run, learner.dataset
        callbacks = list(self.callbacks)
        if self.tensorboard:
            callbacks.append(backend.keras.callbacks.TensorBoard(self.tensorboard, write_graph=False))
        if folds := out_of_fold(learner, self.finish):
            log.info("Training the model that is kept.")
        watching = Watching(partial(_write_history, run.folder), callbacks, self.finish)
        history = learner.fit(dataset.table[dataset.table["split"] == "train"], run.folder / CHECKPOINT, watching)

        model = finish_network(self.architecture, run.settings, learner.network, run.classes)
        run = replace(run, spec=spec_of(self.architecture, run.settings, model))
        judged, calibration = score_and_calibrate(run, model, dataset, folds, learner.unlabelled)
        notes = [more_photos_note(calibration.task, judged)] if folds else []
        if len(history) < run.settings.epochs:
            notes.append(f"Training stopped after {len(history)} of {run.settings.epochs} epochs.")
        for note in notes:
            log.info(note)
        run = replace(run, notes=list(dict.fromkeys([*run.notes, *notes])), task_record=calibration.task.record)
        with run_outputs(run.folder).writing(last="metrics.csv") as stage:
            staged = replace(run, folder=stage)
            staged.save()
            write_table(stage / "history.csv", history)
            save_model(model, staged.model_file)
            write_arrays(stage / "calibration.npz", calibration.arrays())
            write_scores(staged, judged, dataset.source.name, stage)
        return run


def _announce(run: Run, photos: pd.DataFrame, healthy: list[str]) -> None:
    device, counts = backend.current_device(), photos["split"].value_counts()
    parts = [f"{counts[part]} {word}" for part, word in _PART_WORDS.items() if part in counts]
    listed = f"{', '.join(parts[:-1])} and {parts[-1]}" if len(parts) > 1 else parts[0]
    log.info(f"{run.title}, {run.settings.precision} on {device.name}: {len(run.classes)} classes; {listed} photos.")
    if isinstance(run.task, Grade):
        log.info(f"From mildest to worst: {some(run.classes, 50)}. If that is wrong, list them with --grades.")
    elif run.spec.evidence_layer or isinstance(run.task, MultiLabel):
        log.info(f"Taken as healthy: {some(healthy, 50) or 'no class'}. If that is wrong, name them with --healthy.")
    for note in filter(None, [unused_gpu(device), *run.notes]):
        log.warning(note)


def _start(run: Run, dataset: Dataset, inherited: Mapping[str, np.ndarray]) -> None:
    """Records the run, its split, and what recognises each photo, or a copy of it, in other data."""
    remove_checkpoints(run.folder)
    photos = dataset.table
    split = photos[["path", "label", "group", "split"]]
    if photos["fold"].any():
        split = split.assign(fold=photos["fold"].astype(str).replace("0", ""))
    if photos["source"].nunique() > 1:
        split = split.assign(source=photos["source"])
    with run_outputs(run.folder).writing(outdated=["metrics.csv"], last="config.json") as stage:
        replace(run, folder=stage).save()
        write_table(stage / "split.csv", split)
        digests = photos["digest"].to_numpy("S64")
        write_arrays(stage / "photos.npz", {"digests": digests, "hashes": dataset.hashes()[:, 0], **inherited})


def _write_history(folder: Path, history: pd.DataFrame) -> None:
    with run_outputs(folder).writing() as stage:
        write_table(stage / "history.csv", history)
