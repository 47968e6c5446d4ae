"""Which folder a run goes to, and the rules that keep what is there safe."""

import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from plant_models import backend
from plant_models.architectures.architecture import Architecture
from plant_models.data.dataset import Dataset
from plant_models.deploy.formats import EXPORT_NAMES
from plant_models.devices import Device
from plant_models.errors import PlantModelsError
from plant_models.files import partial_files, remove
from plant_models.output_kinds import RUN, RUN_RESULTS, RUN_START
from plant_models.outputs import Outputs, refuse_occupied
from plant_models.runs import Run, folder_suffix, is_run, model_slug
from plant_models.settings import Settings, data_options
from plant_models.training.recipes import resolve
from plant_models.workflows.export import export_outputs
from plant_models.workflows.stored_split import is_same_data

_LOCK = ".lock"
CHECKPOINT = "checkpoint.safetensors"
# The checkpoints and results of the models that are trained before the final one.
WORK = ".earlier-models"
# Where --overwrite trains, so that the earlier run stays whole until the new one is finished.
REPLACEMENT = ".replacement"
# Nobody works on these by hand, and damage to them is a reason to train again.
_REPLACEABLE = ("config.json", "model.keras", "photos.npz", "calibration.npz", "embedding.npz")


def run_outputs(folder: Path) -> Outputs:
    return Outputs(folder, "run", replaceable=_REPLACEABLE)


def default_folder(architecture: Architecture, data_name: str, options: Mapping[str, Any]) -> Path:
    """`runs/MODEL-DATA`, and a suffix for each option that changes a setting."""
    device = backend.current_device()
    settings = resolve(architecture, options, device)

    def matters(key: str) -> bool:
        with suppress(PlantModelsError):  # without it, the others may not work
            return settings != resolve(architecture, {name: options[name] for name in options if name != key}, device)
        return True

    changed = [(key, value) for key, value in sorted(options.items()) if key in data_options(options) or matters(key)]
    return Path("runs") / f"{model_slug(architecture.name)}-{data_name}{folder_suffix(changed)}"


def settings_for(
    architecture: Architecture, options: Mapping[str, Any], stored: Run | None, device: Device
) -> Settings:
    """A stored run keeps what was resolved for it, even on another device."""
    asked_for = architecture.name, architecture.builder_digest, dict(options)
    if stored and asked_for == (stored.settings.model, stored.settings.builder_digest, stored.options):
        return stored.settings
    settings = resolve(architecture, options, device)
    if stored and settings != stored.settings:
        asked, held = asdict(settings), asdict(stored.settings)
        differences = [
            "\n  the code of your network has changed"
            if name == "builder_digest"
            else f"\n  {name}: {held[name]} there, {asked[name]} now"
            for name in asked
            if asked[name] != held[name]
        ]
        raise PlantModelsError(
            f"{stored.folder} holds a run with other settings:{''.join(differences)}\n"
            "Name another folder with --out, or replace that run with --overwrite."
        )
    return settings


def holds_run(folder: Path) -> bool:
    """Whether `train` has written to `folder`, whatever state its `config.json` is in."""
    return any((folder / name).exists() for name in run_outputs(folder).files)


def stored_run(folder: Path, overwrite: bool) -> Run | None:
    """The run to go on with, if there is one."""
    if not holds_run(folder):
        refuse_occupied(folder, "a run")
        return None
    # A run that was killed as it started has no config.json yet.
    if overwrite or not (is_run(folder) or (folder / "model.keras").exists()):
        return None
    if not is_run(folder):
        raise PlantModelsError(f"{folder} has lost its config.json. Restore it, or train again with --overwrite.")
    return Run.open(folder, finished=False)


def refuse_other_data(stored: Run, dataset: Dataset, origins: Mapping[str, Any]) -> None:
    if not has_origins(stored, origins):
        raise PlantModelsError(
            f"{stored.folder} holds a run with another --from, --teacher or --unlabelled, or one of those has changed. "
            "Name another folder with --out, or replace that run with --overwrite."
        )
    if not is_same_data(stored, dataset):
        raise PlantModelsError(
            f"{stored.folder} holds a run on other photos or labels than {dataset.source.location} has now, "
            "or with other groups or another given split. "
            "Name another folder with --out, or replace that run with --overwrite."
        )


def has_origins(run: Run, origins: Mapping[str, Any]) -> bool:
    return run.data.get("origins", {}).get("fingerprint") == origins.get("fingerprint")


def remove_checkpoints(folder: Path) -> None:
    remove(folder / CHECKPOINT)
    remove(folder / WORK)


@contextmanager
def sole_writer(folder: Path) -> Iterator[None]:
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / _LOCK, timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise PlantModelsError(
            f"Another process is training in {folder}. Wait for it, or name another --out."
        ) from None
    try:
        # Only these are sure to be a killed training's: other commands may be writing here.
        for path in partial_files(folder, (*RUN_START, *RUN_RESULTS, CHECKPOINT)):
            remove(path)
        yield
    finally:
        lock.release()


def interrupted_replacement(
    folder: Path, settings: Settings, dataset: Dataset, origins: Mapping[str, Any]
) -> Run | None:
    """The same replacement, if it was started before. Any other is removed."""
    with suppress(PlantModelsError):
        run = Run.open(folder / REPLACEMENT, finished=False)
        same_place = run.data["location"] == dataset.source.location
        if run.settings == settings and same_place and is_same_data(run, dataset) and has_origins(run, origins):
            return run
    remove(folder / REPLACEMENT)
    return None


def install_replacement(folder: Path) -> Run:
    """Puts the finished replacement in the earlier run's place, and removes what was made from the earlier model."""
    outputs = run_outputs(folder)
    with outputs.writing(outdated=outputs.matching(RUN), last="metrics.csv") as stage:
        # Copied, so that the replacement is still whole if this is killed.
        for name in run_outputs(folder / REPLACEMENT).files:
            shutil.copyfile(folder / REPLACEMENT / name, stage / name)
        remove_checkpoints(folder)
    for name in EXPORT_NAMES:
        export_outputs(folder / name).discard()
    for evaluation in sorted(folder.glob("evaluations/*/")):
        Outputs(evaluation, "evaluation").discard()
    Outputs(folder / "explanations", "heatmaps").discard()
    for emptied in (*folder.glob("evaluations/*/"), folder / "evaluations", folder / "explanations"):
        with suppress(OSError):
            emptied.rmdir()
    remove(folder / REPLACEMENT)
    return Run.open(folder)
