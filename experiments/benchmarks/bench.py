"""What every benchmark is given, and what it gives back."""

import json
import os
import re
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

from PIL import Image

import plant_models
from plant_models import PlantModelsError, Run
from plant_models.data.sources import Source

SMALL, LARGE = 100, 1000
LITE = "plantxvit-lite"
# A child's peak memory starts from its parent's size, so a small process stands between.
_WITH_PEAK = "import resource, subprocess, sys; subprocess.check_call(sys.argv[1:]); print(resource.getrusage(-1)[2])"


@dataclass(frozen=True)
class Row:
    """Lower is better in every unit. `against` says so where the rival follows another recipe or is another network."""

    what: str
    size: str
    unit: str
    ours: float
    against: str = ""
    theirs: float | None = None
    our_megabytes: float | None = None
    their_megabytes: float | None = None
    note: str = ""


@dataclass(frozen=True)
class Cost:
    """Of one process. `told` is the JSON that one of our own scripts printed last."""

    seconds: float
    megabytes: float
    told: dict[str, float]


def cost_of(*command: object, checkout: Path | None = None, **variables: str) -> Cost:
    """With a `checkout`, the command runs there and imports that plant-models. `variables` join its environment."""
    environment = {**os.environ, **variables}
    environment.pop("TF_ENABLE_ONEDNN_OPTS", None)  # each command makes that choice for itself
    if checkout:
        # A release makes its own choices for TensorFlow. The plain scripts inherit ours, which only help them.
        environment = {name: value for name, value in environment.items() if not name.startswith("TF_")}
        environment["PYTHONPATH"] = str(checkout)
    watched, began = [sys.executable, "-c", _WITH_PEAK, *map(str, command)], time.perf_counter()
    done = subprocess.run(watched, capture_output=True, text=True, cwd=checkout, env=environment)
    taken = time.perf_counter() - began
    if done.returncode:
        raise PlantModelsError(f"{' '.join(map(str, command))} failed:\n{done.stderr[-3000:]}")
    *_, last, kilobytes = ["", *done.stdout.splitlines()]
    return Cost(taken, int(kilobytes) / 1000, json.loads(last) if last.startswith("{") else {})


def plainly(task: str, *arguments: object) -> Cost:
    """The cost of `experiments/baselines/TASK.py`."""
    return cost_of(sys.executable, "-m", f"experiments.baselines.{task}", *arguments)


def empty_cache() -> None:
    """Of all that comes from photos."""
    for section in plant_models.cache_sizes().keys() - {"weights", "networks", "sample"}:
        shutil.rmtree(plant_models.cache_folder() / section, ignore_errors=True)


def by_command(*arguments: object) -> Cost:
    """One of our commands, on photos that the cache has not seen."""
    empty_cache()
    return cost_of(sys.executable, "-m", "plant_models", *arguments)


def command_row(what: str, size: str, ours: Cost, against: str, theirs: Cost | None, note: str = "") -> Row:
    their_seconds, their_megabytes = (theirs.seconds, theirs.megabytes) if theirs else (None, None)
    return Row(what, size, "s, command", ours.seconds, against, their_seconds, ours.megabytes, their_megabytes, note)


def release_of(checkout: Path | None) -> str:
    found = checkout and re.search('__version__ = "(.*)"', (checkout / "plant_models/__init__.py").read_text())
    return f"release {found[1]}" if found else ""


def described(folder: Path) -> str:
    photos = files_in(folder)
    with Image.open(photos[0]) as first:
        return f"{len(photos):,} of {first.width}x{first.height}"


def files_in(folder: Path) -> list[Path]:
    return sorted(folder.glob("*/*"))


@dataclass(frozen=True)
class Bench:
    source: Source
    scratch: Path
    rivals: Path | None  # the Python of the rivals' environment
    earlier: Path | None = None  # a checkout of an earlier release
    data: Path | None = None  # the folder that holds the data sets
    runs: dict[str, Run] = field(default_factory=dict)  # by model

    def linked(self, count: int) -> Path:
        """Photos taken from each class in turn, in a folder for each class. A small data set gives fewer."""
        folder, table = self.folder(), self.source.table.sample(frac=1, random_state=0)
        table = table.loc[table.groupby("label").cumcount().sort_values(kind="stable").index]
        for number, (path, label) in enumerate(table[["path", "label"]].to_numpy()[:count]):
            (folder / label).mkdir(exist_ok=True)
            (folder / label / f"{number}{Path(path).suffix}").symlink_to(self.source.root / path)
        return folder

    def folder(self) -> Path:
        return Path(mkdtemp(dir=self.scratch))

    def run(self, model: str, **options: Any) -> Run:
        """One that an earlier part trained, or a short one: speed does not depend on how good a model is."""
        if model not in self.runs:
            options |= {"epochs": 3, "cross_validation": "off", "figures": False}
            self.runs[model] = plant_models.train(self.linked(SMALL), model, self.folder(), **options)
        return self.runs[model]

    def rival(self, script: str, *arguments: object) -> Cost | None:
        """The cost of `experiments/rivals/SCRIPT.py`."""
        return cost_of(self.rivals, "-m", f"experiments.rivals.{script}", *arguments) if self.rivals else None
