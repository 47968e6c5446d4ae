"""Time and peak memory on as many drawn photos as PlantVillage has, and on a tenth of that.

    make check-scale [ARGS="--photos 54000"]

About 25 minutes on 2 cores, and 10 GB of disk while it runs. `ARGS="--search-only"` times just the search for
near-duplicates, in CPU seconds, with 2 GB of disk.
"""

import os
import resource
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import typer
from PIL import Image

import plant_models
from experiments.study import RESULTS
from plant_models import cli
from plant_models.data.dataset import prepare_dataset
from plant_models.data.groups import description_store
from plant_models.data.near_duplicates import find_near_duplicates
from plant_models.data.sample import CLASSES, draw_leaf, write_sample
from plant_models.data.signatures import signature_of
from plant_models.data.sources import read_source
from plant_models.files import write_table
from plant_models.inputs import Preprocessing
from plant_models.parallel import parallel_map


def measure(photos: int) -> dict[str, float]:
    row: dict[str, float] = {"photos": photos}

    def timed[T](name: str, work: Callable[[], T]) -> T:
        began = time.perf_counter()
        result = work()
        row[f"{name}_seconds"] = round(time.perf_counter() - began, 1)
        return result

    with TemporaryDirectory() as scratch:
        os.environ["PLANT_MODELS_CACHE"] = f"{scratch}/cache"
        write_sample(Path(scratch), photos // len(CLASSES))
        source = timed("reading", lambda: read_source(f"{scratch}/photos"))
        dataset = timed("preparing", lambda: prepare_dataset(source, Preprocessing(224)))
        digests, store = sorted(set(dataset.table["digest"])), description_store()
        timed("of_which_copies", lambda: find_near_duplicates(len(digests), lambda index: store[digests[index]]))
        run = plant_models.train(source, "plantxvit-lite", f"{scratch}/run", epochs=1, figures=False)
        row["epoch_seconds"] = run.table("history")["seconds"][0]
    return row | {"peak_megabytes": _peak_megabytes()}


def measure_search(photos: int) -> dict[str, float]:
    """Every tenth photo is a turned copy of the one before it."""

    def describe(index: int) -> float:
        copy = index % 10 == 9
        source = index - copy
        picture = Image.fromarray(draw_leaf(CLASSES[source % len(CLASSES)], np.random.default_rng(source))[0])
        picture = picture.rotate(index % 360 * copy, Image.Resampling.BILINEAR)
        began = time.thread_time()
        store[str(index)] = signature_of(picture)
        return time.thread_time() - began

    with TemporaryDirectory() as scratch:
        os.environ["PLANT_MODELS_CACHE"] = scratch
        store = description_store()
        describing = sum(parallel_map(describe, range(photos)))
        began = time.process_time()
        sets = find_near_duplicates(photos, lambda index: store[str(index)])
        searching = time.process_time() - began
    originals = np.delete(sets, np.s_[9::10])
    return {
        "photos": photos,
        "describing_cpu_seconds": round(describing, 1),
        "searching_cpu_seconds": round(searching, 1),
        "found": np.mean(sets[9::10] == sets[8:-1:10]),
        "false": pd.Series(originals).duplicated(keep=False).mean(),
        "peak_megabytes": _peak_megabytes(),
    }


def _peak_megabytes() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1000


def check(photos: int = 54_000, search_only: bool = False) -> None:
    # A process for each size, so that each has its own peak.
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        table = pd.DataFrame(pool.map(measure_search if search_only else measure, (photos // 10, photos)))
    write_table(RESULTS / ("check-scale-search.csv" if search_only else "check-scale.csv"), table)
    print(table.T.to_string(header=False))


if __name__ == "__main__":
    cli.run_command(lambda: typer.run(check))
