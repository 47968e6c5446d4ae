"""The run folder: its record in `config.json`, and its tables."""

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from plant_models.errors import PlantModelsError
from plant_models.files import read_arrays, read_table, write_json
from plant_models.settings import SAMPLE, Preparation, Settings

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Run:
    """A trained or half-trained model's folder."""

    folder: Path
    settings: Settings
    preparation: Preparation
    classes: list[str]
    options: dict[str, Any]  # what the user asked for
    data: dict[str, Any]  # name, location, fingerprints and unreadable photos
    notes: list[str]
    device: dict[str, Any]
    versions: dict[str, str]

    @classmethod
    def open(cls, folder: str | Path, finished: bool = True) -> "Run":
        folder = Path(folder)
        file = folder / "config.json"
        if not is_run(folder):
            raise PlantModelsError(f"{folder} is not a run: it has no config.json. Name a folder that train wrote.")
        record = read_record(file)
        try:
            parts: dict[str, Any] = {
                "settings": Settings(**record["settings"]),
                "preparation": Preparation(**record["preparation"]),
            }
            run = cls(folder, **(record | parts))
        except (KeyError, TypeError) as error:
            raise PlantModelsError(
                f"{file} is damaged ({error}). Restore it, or train again with --overwrite."
            ) from None
        if finished and not run.finished:
            raise PlantModelsError(f"{folder} has not finished training. Run its train command again to resume it.")
        return run

    def save(self) -> None:
        record = asdict(self)
        del record["folder"]
        write_json(self.folder / "config.json", {"format_version": FORMAT_VERSION, **record})

    @property
    def finished(self) -> bool:
        return is_finished(self.folder)

    @property
    def calibrated(self) -> bool:
        """False for a run from release 0.1."""
        return (self.folder / "calibration.npz").exists()

    @property
    def title(self) -> str:
        return f"{self.settings.model} on {self.data['name']} ({self.settings.recipe})"

    @property
    def model_file(self) -> Path:
        return self.folder / "model.keras"

    @property
    def metrics(self) -> pd.DataFrame:
        """`metrics.csv`, indexed by split."""
        return self.table("metrics").set_index("split")

    def table(self, name: str) -> pd.DataFrame:
        return read_table(self.folder / f"{name}.csv")

    def arrays(self, name: str) -> dict[str, np.ndarray]:
        return read_arrays(self.folder / f"{name}.npz")


RunLike = Run | str | Path


def open_run(run: RunLike) -> Run:
    return run if isinstance(run, Run) else Run.open(run)


def is_run(run: RunLike) -> bool:
    return isinstance(run, Run) or Path(run, "config.json").is_file()


def is_finished(folder: Path) -> bool:
    # It is written after the model and the other tables.
    return (folder / "metrics.csv").exists()


def read_record(file: Path, content: bytes | str | None = None) -> dict[str, Any]:
    """The JSON that is `file`, or is its `content`, once its format is known to be one that this release reads."""
    try:
        record = json.loads(file.read_bytes() if content is None else content)
        newer = (version := record.pop("format_version")) > FORMAT_VERSION
    except (ValueError, KeyError, TypeError, AttributeError):
        raise PlantModelsError(
            f"{file} is damaged, or is not from plant-models. Restore it, or make it again."
        ) from None
    if newer:
        raise PlantModelsError(
            f"{file} has format {version}, and this release reads {FORMAT_VERSION}. Upgrade plant-models."
        )
    return record


def notes_for_readers(run: Run, notes: list[str]) -> list[str]:
    """`notes`, after the warning that goes wherever the sample's scores go."""
    drawn = ["The sample's leaves are drawn by code. Scores on it say nothing about real leaves."]
    return [*drawn, *notes] if run.data["location"] == SAMPLE else notes


def probability_columns(classes: list[str]) -> list[str]:
    """The prefix keeps a class named `label` or `error` apart from those columns."""
    return [f"p_{name}" for name in classes]


def folder_suffix(settings: Iterable[tuple[str, object]]) -> str:
    """How settings appear in a folder's name, as in `_patch-size-3`. A file stands there by its name alone."""
    return "".join(f"_{name.replace('_', '-')}-{Path(str(value)).name}" for name, value in settings)
