"""What every benchmark is given, and what it gives back."""

import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from statistics import median
from tempfile import mkdtemp
from typing import Any
from unittest.mock import patch

from plant_models.data.sources import Source

COMMAND = [sys.executable, "-m", "plant_models"]


@dataclass(frozen=True)
class Bench:
    source: Source
    scratch: Path
    rivals: Path | None  # the Python of an environment with PyTorch, timm and Zennit

    def photos(self, count: int) -> list[Path]:
        paths = self.source.table["path"]
        return [self.source.root / path for path in paths.sample(count, replace=count > len(paths), random_state=0)]

    def folder(self) -> Path:
        return Path(mkdtemp(dir=self.scratch))

    def empty_the_cache(self) -> None:
        os.environ["PLANT_MODELS_CACHE"] = str(self.folder())


@dataclass(frozen=True)
class Row:
    """Lower is better in every unit."""

    what: str
    unit: str
    ours: float
    against: str = ""
    theirs: float | None = None


@contextmanager
def watched(*names: str) -> Iterator[list[float]]:
    """Collects the seconds that each call of the functions with these dotted names takes."""
    calls: list[float] = []

    def timed(function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any, **options: Any) -> Any:
            began = time.perf_counter()
            result = function(*arguments, **options)
            calls.append(time.perf_counter() - began)
            return result

        return call

    with ExitStack() as stack:
        for name in names:
            stack.enter_context(patch(name, timed(resolve_name(name))))
        yield calls


def seconds(*functions: Callable[[], object], repeats: int = 3) -> list[float]:
    """Each function's median time. They take turns, after one untimed call, so that a busy spell slows all alike."""
    times: list[list[float]] = [[] for _ in functions]
    for _ in range(repeats + 1):
        for function, taken in zip(functions, times, strict=True):
            began = time.perf_counter()
            function()
            taken.append(time.perf_counter() - began)
    return [median(taken[1:]) for taken in times]
