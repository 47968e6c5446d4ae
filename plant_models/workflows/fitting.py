"""The work of `train`, once it has a folder: build the network, record the run, fit, and write the results."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from plant_models import backend
from plant_models.architectures.architecture import Architecture
from plant_models.architectures.networks import build_network, finish_network, spec_of
from plant_models.class_roles import healthy_classes
from plant_models.console import log
from plant_models.data.dataset import Dataset
from plant_models.data.findings import examine
from plant_models.devices import library_versions, unused_gpu
from plant_models.errors import WeightsUnavailable, some
from plant_models.files import remove, write_arrays, write_table
from plant_models.runs import Run
from plant_models.settings import SAMPLE, Settings
from plant_models.training.loop import Trainer
from plant_models.training.recipes import resolve
from plant_models.workflows.calibrating import score_and_calibrate
from plant_models.workflows.run_folder import CHECKPOINT, run_outputs
from plant_models.workflows.scoring import write_scores

_RANDOM_START = "The ImageNet weights could not be fetched, so this run on the sample starts from random weights."


@dataclass(frozen=True)
class Fitting:
    """What the user asked for. Only `architecture` and `options` decide the settings."""

    architecture: Architecture
    options: Mapping[str, Any]
    callbacks: Sequence[Any] = ()
    tensorboard: Path | None = None
    finish: bool = False

    def into(self, folder: Path, dataset: Dataset, given: str, settings: Settings, run: Run | None) -> Run:
        """`run` is the unfinished one to go on with, and `given` the fingerprint of the data as the user gave it."""
        healthy = healthy_classes(dataset.classes, settings.healthy)
        device, replicas = backend.current_device(), backend.replicas(settings.gpus)
        try:
            with replicas():
                network = build_network(self.architecture, settings, len(dataset.classes), dataset.classes)
        except WeightsUnavailable:
            if run or dataset.source.location != SAMPLE or "weights" in self.options:
                raise
            return self.into(
                folder, dataset, given, resolve(self.architecture, {**self.options, "weights": "random"}, device), None
            )
        spec = spec_of(self.architecture, settings, network)
        if run is None:
            notes = examine(dataset).serious
            if self.architecture.backbone and not spec.pretrained and "weights" not in self.options:
                notes.append(_RANDOM_START)
            source = dataset.source
            data = {"name": source.name, "location": source.location, "fingerprint": dataset.fingerprint}
            run = Run(
                folder, settings, spec, settings.preprocessing, dataset.classes, dict(self.options),
                data | {"given": given, "unreadable": dataset.unreadable}, notes, asdict(device), library_versions(),
            )  # fmt: skip
            _start(run, dataset)
        counts = dataset.table["split"].value_counts()
        log.info(
            f"{run.title}, {settings.precision} on {device.name}: {len(run.classes)} classes; "
            f"{counts['train']} training, {counts['val']} validation and {counts['test']} test photos."
        )
        if spec.evidence_layer:
            log.info(
                f"Taken as healthy: {some(healthy, 50) or 'no class'}. If that is wrong, name them with --healthy."
            )
        for note in filter(None, [unused_gpu(device), *run.notes]):
            log.warning(note)

        callbacks = list(self.callbacks)
        if self.tensorboard:
            callbacks.append(backend.keras.callbacks.TensorBoard(self.tensorboard, write_graph=False))
        with replicas():
            trainer = Trainer(network, self.architecture, spec, run.task, settings)
            history = trainer.fit(dataset, folder / CHECKPOINT, partial(_write_history, folder), callbacks, self.finish)
        if len(history) < settings.epochs:
            run = replace(
                run, notes=[*run.notes, f"Training stopped after {len(history)} of {settings.epochs} epochs."]
            )
        model = finish_network(self.architecture, settings, network, run.classes)
        run = replace(run, spec=spec_of(self.architecture, settings, model))
        outputs, calibration = score_and_calibrate(run, model, dataset)
        with run_outputs(folder).writing(last="metrics.csv") as stage:
            staged = replace(run, folder=stage)
            staged.save()
            write_table(stage / "history.csv", history)
            model.save(staged.model_file)
            write_arrays(stage / "calibration.npz", calibration.arrays())
            write_scores(staged, outputs, dataset, stage)
        return run


def _start(run: Run, dataset: Dataset) -> None:
    """Records the run, its split, and what recognises each photo, or a copy of it, in other data."""
    remove(run.folder / CHECKPOINT)
    with run_outputs(run.folder).writing(outdated=["metrics.csv"], last="config.json") as stage:
        replace(run, folder=stage).save()
        write_table(stage / "split.csv", dataset.table[["path", "label", "group", "split"]])
        digests = dataset.table["digest"].to_numpy("S64")
        write_arrays(stage / "photos.npz", {"digests": digests, "hashes": dataset.hashes()[:, 0]})


def _write_history(folder: Path, history: pd.DataFrame) -> None:
    with run_outputs(folder).writing() as stage:
        write_table(stage / "history.csv", history)
