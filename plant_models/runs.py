"""The run folder: its record in `config.json`, and its tables."""

import json
import re
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from plant_models.errors import PlantModelsError
from plant_models.files import read_arrays, read_table, write_arrays, write_json, write_table
from plant_models.inputs import Preprocessing
from plant_models.migration import migrate
from plant_models.settings import SAMPLE, Settings
from plant_models.spec import ModelSpec
from plant_models.tasks import SingleLabel, Task, task_of

FORMAT_VERSION = 2


@dataclass(frozen=True)
class Run:
    """A trained or half-trained model's folder."""

    folder: Path
    settings: Settings
    spec: ModelSpec
    preprocessing: Preprocessing
    classes: list[str]
    options: dict[str, Any]  # what the user asked for
    data: dict[str, Any]  # name, location, fingerprints and unreadable photos
    notes: list[str]
    device: dict[str, Any]
    versions: dict[str, str]
    task_record: dict[str, Any] = field(default_factory=lambda: {"name": SingleLabel.name})
    stand_ins: dict[str, Any] = field(default_factory=dict, compare=False, repr=False)  # see `migrate`

    @classmethod
    def open(cls, folder: str | Path, finished: bool = True) -> Run:
        folder = Path(folder)
        if not is_run(folder):
            raise PlantModelsError(f"{folder} is not a run: it has no config.json. Name a folder that train wrote.")
        run = cls.from_config(folder / "config.json")
        if finished and not run.finished:
            raise PlantModelsError(
                f"{folder} has not finished training. Run its train command again to resume it, or add --finish to "
                "that command to keep its best epoch so far."
            )
        return run

    @classmethod
    def from_config(cls, file: Path) -> Run:
        record = read_record(file)
        try:
            record["settings"], record["spec"] = Settings(**record["settings"]), ModelSpec.from_record(record["spec"])
            return cls(file.parent, preprocessing=Preprocessing(**record.pop("preparation")), **record)
        except (KeyError, TypeError, AttributeError) as error:
            raise PlantModelsError(
                f"{file} is damaged ({error}). Restore it, or train again with --overwrite."
            ) from None

    def save(self) -> None:
        for name, content in self.stand_ins.items():
            (write_table if name.endswith(".csv") else write_arrays)(self.folder / name, content)
        record = asdict(self)
        del record["folder"], record["stand_ins"]
        record["preparation"] = record.pop("preprocessing")
        write_json(self.folder / "config.json", {"format_version": FORMAT_VERSION, **record})

    @property
    def finished(self) -> bool:
        return is_finished(self.folder)

    @property
    def task(self) -> Task:
        return task_of(self.classes, self.task_record)

    @property
    def title(self) -> str:
        return f"{self.settings.model} on {self.data['name']} ({self.settings.recipe})"

    @property
    def model_file(self) -> Path:
        return self.folder / "model.keras"

    @property
    def is_large(self) -> bool:
        return self.model_file.stat().st_size > 100 * 10**6

    @property
    def metrics(self) -> pd.DataFrame:
        """`metrics.csv`, indexed by split."""
        return self.table("metrics").set_index("split")

    @property
    def photos(self) -> pd.DataFrame:
        """`split.csv` with each photo's `digest` and `source`, and its `fold` or 0."""
        table, digests = self.table("split"), self.arrays("photos")["digests"].astype(str)
        if len(table) != len(digests) or not {"path", "label", "group", "split"} <= set(table):
            raise PlantModelsError(
                f"{self.folder / 'split.csv'} is damaged. Restore it, or train again with --overwrite."
            )
        table = table.assign(digest=digests, source=table.get("source", self.data["name"]), fold=table.get("fold", 0))
        return table.assign(source=table["source"].astype(str), fold=table["fold"].fillna(0).astype(int))

    def photos_in(self, *parts: str) -> pd.DataFrame:
        """A photo in a fold is one of the final model's training photos, and a test photo of its fold."""
        photos = self.photos
        return photos[photos["split"].isin(parts) | ((photos["fold"] > 0) & ("test" in parts))]

    def table(self, name: str) -> pd.DataFrame:
        file = f"{name}.csv"
        return self.stand_ins[file].copy() if file in self.stand_ins else read_table(self.folder / file)

    def arrays(self, name: str) -> dict[str, np.ndarray]:
        return self.stand_ins.get(f"{name}.npz") or read_arrays(self.folder / f"{name}.npz")


RunLike = Run | str | Path


def open_run(run: RunLike) -> Run:
    return run if isinstance(run, Run) else Run.open(run)


def is_run(run: RunLike) -> bool:
    return isinstance(run, Run) or Path(run, "config.json").is_file()


def is_finished(folder: Path) -> bool:
    # It is written after the model and the other tables.
    return (folder / "metrics.csv").exists()


def read_record(file: Path, content: bytes | str | None = None) -> dict[str, Any]:
    """The JSON that is `file`, or is its `content`, in today's format."""
    try:
        record = json.loads(file.read_bytes() if content is None else content)
        if (version := record.pop("format_version")) <= FORMAT_VERSION:
            return migrate(record, version, file)
    except ValueError, KeyError, TypeError, AttributeError:
        raise PlantModelsError(
            f"{file} is damaged, or is not from plant-models. Restore it, or make it again."
        ) from None
    raise PlantModelsError(
        f"{file} has format {version}, and this release reads {FORMAT_VERSION}. Upgrade plant-models."
    )


def notes_for_readers(run: Run, notes: list[str]) -> list[str]:
    """`notes`, after the warning that goes wherever the sample's scores go."""
    drawn = ["The sample's leaves are drawn by code. Scores on it say nothing about real leaves."]
    return [*drawn, *notes] if run.data["location"] == SAMPLE else notes


def notes_for_others(run: Run) -> list[str]:
    """For an export or a web page. The names of the user's files, which follow a colon, stay behind."""
    return [note.partition(": ")[0].rstrip(".") + "." for note in notes_for_readers(run, run.notes)]


def folder_suffix(settings: Iterable[tuple[str, object]]) -> str:
    """How settings appear in a folder's name, as in `_patch-size-3`. A file stands there by its name alone."""
    return "".join(f"_{name.replace('_', '-')}-{Path(str(value)).name}" for name, value in settings)


def model_slug(name: str) -> str:
    """A model's name as part of a folder's: `net-build` for `net.py:build`."""
    return re.sub(r"[^\w-]+", "-", name.removeprefix("python:").replace(".py:", "-")).strip("-")
