"""Time and peak memory on as many drawn photos as PlantVillage has, and on a tenth of that.

    make check-scale [ARGS="--photos 54000"]

About 25 minutes on 2 cores, and 10 GB of disk while it runs.
"""

import os
import resource
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeVar

import pandas as pd
import typer

import plant_models
from experiments.study import RESULTS
from plant_models import cli
from plant_models.data.copies import find_copies
from plant_models.data.dataset import prepare_dataset
from plant_models.data.sample import CLASSES, write_sample
from plant_models.data.sources import read_source
from plant_models.files import write_table
from plant_models.settings import Preparation

T = TypeVar("T")


def measure(photos: int) -> dict[str, float]:
    row: dict[str, float] = {"photos": photos}

    def timed(name: str, work: Callable[[], T]) -> T:
        began = time.perf_counter()
        result = work()
        row[f"{name}_seconds"] = round(time.perf_counter() - began, 1)
        return result

    with TemporaryDirectory() as scratch:
        os.environ["PLANT_MODELS_CACHE"] = f"{scratch}/cache"
        write_sample(Path(scratch), photos // len(CLASSES))
        source = timed("reading", lambda: read_source(f"{scratch}/photos"))
        dataset = timed("preparing", lambda: prepare_dataset(source, Preparation(224)))
        timed("of_which_copies", lambda: find_copies(list(dataset.table["digest"]), dataset.hashes()))
        run = plant_models.train(source, "plantxvit-lite", f"{scratch}/run", epochs=1, weights="random", figures=False)
        row["epoch_seconds"] = run.table("history")["seconds"][0]
    return row | {"peak_megabytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1000}


def check(photos: int = 54_000) -> None:
    # A process for each size, so that each has its own peak.
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        table = pd.DataFrame(pool.map(measure, (photos // 10, photos)))
    write_table(RESULTS / "check-scale.csv", table)
    print(table.T.to_string(header=False))


if __name__ == "__main__":
    cli.run_command(lambda: typer.run(check))
