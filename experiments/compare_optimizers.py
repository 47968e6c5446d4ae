"""PlantXViT with each of the five optimizers.

    make compare-optimizers [DATASET=apple]

Five runs a seed. They share one set of frozen features.
"""

import time
from contextlib import ExitStack
from pkgutil import resolve_name
from unittest.mock import patch

from experiments.benchmarks.arithmetic import with_stopwatch
from experiments.published import plantxvit_accuracy
from experiments.study import Study, run_study
from plant_models.backend import start
from plant_models.settings import OPTIMIZERS

_WORK = ("plant_models.training.loop.fit", "plant_models.workflows.train.write_scores")


def compare(study: Study) -> None:
    began = time.perf_counter()
    start()
    work: list[float] = []
    with ExitStack() as patches:
        for name in _WORK:
            patches.enter_context(patch(name, with_stopwatch(resolve_name(name), work)))
        done = study.sweep(["plantxvit"], {"optimizer": OPTIMIZERS})
    if work:
        total = time.perf_counter() - began
        print(f"{1 - sum(work) / total:.1%} of {total:.0f} s went to other things than training and scoring.")
    study.report(done, lambda row: plantxvit_accuracy(study.source.name, row["optimizer"]))


if __name__ == "__main__":
    run_study("compare-optimizers", "apple", compare)
