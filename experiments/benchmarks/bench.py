"""What every benchmark is given, and what it gives back."""

import json
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import mkdtemp

import plant_models
from plant_models import PlantModelsError, Run
from plant_models.data.sources import Source

SMALL, LARGE = 100, 1000
# A child's peak memory starts from its parent's size, so a small process stands between.
_WITH_PEAK = "import resource, subprocess, sys; subprocess.check_call(sys.argv[1:]); print(resource.getrusage(-1)[2])"


@dataclass(frozen=True)
class Row:
    """Lower is better in every unit."""

    what: str
    size: str
    unit: str
    ours: float
    against: str = ""
    theirs: float | None = None
    our_megabytes: float | None = None
    their_megabytes: float | None = None


@dataclass(frozen=True)
class Cost:
    """Of one process. `told` is the JSON that one of our own scripts printed last."""

    seconds: float
    megabytes: float
    told: dict[str, float]


def cost_of(*command: object) -> Cost:
    began = time.perf_counter()
    done = subprocess.run([sys.executable, "-c", _WITH_PEAK, *map(str, command)], capture_output=True, text=True)
    taken = time.perf_counter() - began
    if done.returncode:
        raise PlantModelsError(f"{' '.join(map(str, command))} failed:\n{done.stderr[-3000:]}")
    *_, last, kilobytes = ["", *done.stdout.splitlines()]
    return Cost(taken, int(kilobytes) / 1000, json.loads(last) if last.startswith("{") else {})


def plainly(task: str, *arguments: object) -> Cost:
    """The cost of `experiments/baselines/TASK.py`."""
    return cost_of(sys.executable, "-m", f"experiments.baselines.{task}", *arguments)


def by_command(*arguments: object) -> Cost:
    """One of our commands, on photos that the cache has not seen."""
    for section in plant_models.cache_sizes().keys() - {"weights", "networks", "sample"}:
        shutil.rmtree(plant_models.cache_folder() / section, ignore_errors=True)
    return cost_of(sys.executable, "-m", "plant_models", *arguments)


def command_row(what: str, size: str, ours: Cost, against: str, theirs: Cost | None) -> Row:
    their_seconds, their_megabytes = (theirs.seconds, theirs.megabytes) if theirs else (None, None)
    return Row(what, size, "s, command", ours.seconds, against, their_seconds, ours.megabytes, their_megabytes)


def files_in(folder: Path) -> list[Path]:
    return sorted(folder.glob("*/*"))


@dataclass(frozen=True)
class Bench:
    source: Source
    scratch: Path
    rivals: Path | None  # the Python of the rivals' environment
    _runs: dict[str, Run] = field(default_factory=dict)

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

    def run(self, model: str) -> Run:
        """A short run: speed does not depend on how good a model is."""
        if model not in self._runs:
            self._runs[model] = plant_models.train(self.linked(SMALL), model, self.folder(), epochs=1, figures=False)
        return self._runs[model]

    def rival(self, script: str, *arguments: object) -> Cost | None:
        """The cost of `experiments/rivals/SCRIPT.py`."""
        return cost_of(self.rivals, "-m", f"experiments.rivals.{script}", *arguments) if self.rivals else None
