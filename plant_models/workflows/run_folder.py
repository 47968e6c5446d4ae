"""Which folder a run goes to, and the rules that keep what is there safe."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from plant_models import backend
from plant_models.backend import Device
from plant_models.data.dataset import Dataset
from plant_models.deploy.formats import EXPORT_NAMES
from plant_models.errors import PlantModelsError
from plant_models.files import refuse_occupied, remove, remove_partial_files
from plant_models.runs import Run, folder_suffix, is_run
from plant_models.settings import DataOptions, Settings
from plant_models.training.recipes import resolve

_LOCK = ".lock"
CHECKPOINT = "checkpoint.safetensors"
_RESULTS = (
    "metrics.csv", "report.html", CHECKPOINT, "model.keras", "split.csv", "photos.npz", "history.csv", "per_class.csv",
    "predictions.csv", "embedding.npz", "calibration.npz", "calibration.csv", "confidence.csv", "figures", "heatmaps",
    "evaluations", "explanations", *EXPORT_NAMES,
)  # fmt: skip


def default_folder(model: str, data_name: str, options: Mapping[str, Any]) -> Path:
    """`runs/MODEL-DATA`, and a suffix for each option that changes a setting."""
    name = f"{model}-{data_name}"
    for key, value in sorted(options.items()):
        without = {other: options[other] for other in options if other != key}
        device = backend.start()
        if key in DataOptions.__optional_keys__ or resolve(model, without, device) != resolve(model, options, device):
            name += folder_suffix([(key, value)])
    return Path("runs") / name


def settings_for(model: str, options: Mapping[str, Any], stored: Run | None, device: Device | None) -> Settings:
    """A stored run keeps what was resolved for it, even on another device."""
    if stored and (model, dict(options)) == (stored.settings.model, stored.options):
        return stored.settings
    settings = resolve(model, options, device or backend.start())
    if stored and settings != stored.settings:
        asked, held = asdict(settings), asdict(stored.settings)
        differences = [
            f"\n  {name}: {held[name]} there, {asked[name]} now" for name in asked if asked[name] != held[name]
        ]
        raise PlantModelsError(
            f"{stored.folder} holds a run with other settings:{''.join(differences)}\n"
            "Name another folder with --out, or replace that run with --overwrite."
        )
    return settings


def stored_run(folder: Path) -> Run | None:
    if is_run(folder):
        return Run.open(folder, finished=False)
    refuse_occupied(folder, "a run")
    return None


def refuse_other_data(stored: Run, dataset: Dataset) -> None:
    if stored.data["fingerprint"] != dataset.fingerprint:
        raise PlantModelsError(
            f"{stored.folder} holds a run on other photos or labels than {dataset.source.location} has now. "
            "Name another folder with --out, or replace that run with --overwrite."
        )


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
        remove_partial_files(folder)
        yield
    finally:
        lock.release()


def remove_results(folder: Path) -> None:
    for name in _RESULTS:
        remove(folder / name)
