"""PlantXViT with each of the five optimizers.

    make compare-optimizers [DATASET=apple]

Five runs a seed. They share one set of frozen features.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pkgutil import resolve_name
from typing import Any
from unittest.mock import patch

from experiments.published import plantxvit_accuracy
from experiments.study import Study, run_study
from plant_models.backend import start
from plant_models.settings import OPTIMIZERS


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


def compare(study: Study) -> None:
    began = time.perf_counter()
    start()
    with watched("plant_models.training.loop.fit", "plant_models.workflows.train.write_scores") as work:
        done = study.sweep(["plantxvit"], {"optimizer": OPTIMIZERS})
    if work:
        total = time.perf_counter() - began
        print(f"{1 - sum(work) / total:.1%} of {total:.0f} s went to other things than training and scoring.")
    study.report(done, lambda row: plantxvit_accuracy(study.source.name, row["optimizer"]))


if __name__ == "__main__":
    run_study("compare-optimizers", "apple", compare)
