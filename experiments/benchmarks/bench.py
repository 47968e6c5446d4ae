"""What every benchmark is given, and what it gives back."""

import json
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median
from tempfile import mkdtemp
from typing import Any

import plant_models
from plant_models import PlantModelsError, Run
from plant_models.data.sources import Source
from plant_models.files import remove

COMMAND = [sys.executable, "-m", "plant_models"]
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
    matmul_share: float | None = None  # of the machine's matrix-multiply rate, in the precision used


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


def seconds(*functions: Callable[[], object], repeats: int = 3) -> list[float]:
    """Each function's median time. They take turns, after one untimed call, so that a busy spell slows all alike."""
    times: list[list[float]] = [[] for _ in functions]
    for _ in range(repeats + 1):
        for function, taken in zip(functions, times, strict=True):
            began = time.perf_counter()
            function()
            taken.append(time.perf_counter() - began)
    return [median(taken[1:]) for taken in times]


@dataclass(frozen=True)
class Bench:
    source: Source
    data: Path | None  # the folder that holds the data sets
    scratch: Path
    rivals: Path | None  # the Python of the rivals' environment
    _runs: dict[str, Run] = field(default_factory=dict)

    def photos(self, count: int, skip: int = 0) -> list[Path]:
        """In an order that takes the classes in turn. A small data set gives fewer."""
        table = self.source.table.sample(frac=1, random_state=0)
        order = table.groupby("label").cumcount().sort_values(kind="stable").index
        return [self.source.root / path for path in table["path"][order][skip : skip + count]]

    def linked(self, count: int, skip: int = 0) -> Path:
        """Those photos in a folder for each class."""
        folder, labels = self.folder(), self.source.table.set_index("path")["label"]
        for number, path in enumerate(self.photos(count, skip)):
            link = folder / labels[path.relative_to(self.source.root).as_posix()] / f"{number}{path.suffix}"
            link.parent.mkdir(exist_ok=True)
            link.symlink_to(path)
        return folder

    def folder(self) -> Path:
        return Path(mkdtemp(dir=self.scratch))

    def run(self, model: str) -> Run:
        """A short run on the first `SMALL` photos: speed does not depend on how good a model is."""
        if model not in self._runs:
            self._runs[model] = plant_models.train(self.linked(SMALL), model, self.folder(), epochs=2, figures=False)
        return self._runs[model]

    def forget_photos(self) -> None:
        for section in ("prepared", "features", "digests", "copies", "borders"):
            remove(plant_models.cache_folder() / section)

    def by_command(self, name: str, *arguments: object, launcher: Any = COMMAND, **options: Any) -> Cost:
        """One command, on photos that the cache has not seen."""
        flags = [
            f"--no-{key}" if value is False else f"--{key}={value}"
            for key, value in ((key.replace("_", "-"), value) for key, value in self._fresh(options).items())
        ]
        return cost_of(*launcher, name, *arguments, *flags)

    def by_call(self, name: str, *arguments: object, **options: Any) -> float:
        """The seconds for the same in this process, whose libraries are loaded."""
        function, options = getattr(plant_models, name), self._fresh(options)
        began = time.perf_counter()
        function(*arguments, **options)
        return time.perf_counter() - began

    def both_ways(
        self, what: str, size: str, against: str, theirs: Cost | None, name: str, *arguments: object, **options: Any
    ) -> Iterator[Row]:
        yield command_row(what, size, self.by_command(name, *arguments, **options), against, theirs)
        yield call_row(what, size, self.by_call(name, *arguments, **options), against, theirs)

    def _fresh(self, options: dict[str, Any]) -> dict[str, Any]:
        """An `out` option names a place in a new folder."""
        self.forget_photos()
        return options | ({"out": self.folder() / options["out"]} if "out" in options else {})


def command_row(what: str, size: str, ours: Cost, against: str, theirs: Cost | None) -> Row:
    their_seconds, their_megabytes = (theirs.seconds, theirs.megabytes) if theirs else (None, None)
    return Row(what, size, "s, command", ours.seconds, against, their_seconds, ours.megabytes, their_megabytes)


def call_row(what: str, size: str, ours: float, against: str, theirs: Cost | None) -> Row:
    return Row(what, size, "s, call", ours, against, theirs.told["seconds"] if theirs else None)
