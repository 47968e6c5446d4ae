"""The machine's matrix-multiply rate, and how much of a command's time its model takes.

As a program, it is `plant-models` with a stopwatch on every call of the model.
"""

import atexit
import json
import sys
import time
import timeit
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from plant_models import backend, cli
from plant_models.deploy import litert

WITH_STOPWATCH = [sys.executable, "-m", "experiments.benchmarks.arithmetic"]
_SIDE = 3072


@cache
def matmul_rate(precision: str = "float32") -> float:
    """Operations a second in a large product: the best of the back end's and NumPy's."""
    from keras import ops

    matrix = np.random.default_rng(0).random((_SIDE, _SIDE), np.float32)
    tensor = ops.cast(matrix, precision.removeprefix("mixed_"))
    products = [lambda: float(ops.matmul(tensor, tensor)[0, 0]), lambda: (matrix @ matrix)[0, 0]]
    return 2 * _SIDE**3 / min(min(timeit.repeat(product, repeat=5, number=1)) for product in products)


def with_stopwatch(function: Callable[..., Any], calls: list[float]) -> Callable[..., Any]:
    """`function`, adding the seconds of each call to `calls`."""

    def call(*arguments: Any) -> Any:
        began = time.perf_counter()
        result = function(*arguments)
        calls.append(time.perf_counter() - began)
        return result

    return call


def _run_with_stopwatch() -> None:
    calls: list[float] = []

    def watching(make: Callable[..., Any]) -> Callable[..., Any]:
        return lambda *arguments: with_stopwatch(make(*arguments), calls)

    # The lower quartile, so that tracing, and waiting for a core that is reading photos, count against the command.
    atexit.register(lambda: print(json.dumps({"arithmetic": len(calls) * np.quantile(calls, 0.25)})))
    backend.compiled, litert.load = watching(backend.compiled), watching(litert.load)
    cli.main()


if __name__ == "__main__":
    _run_with_stopwatch()
