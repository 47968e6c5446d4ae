"""Times what users wait for, beside the alternatives, in one run on one machine.

    make benchmark [DATASET=coffee] [ARGS="--only host-step,audit --rivals rivals/bin/python --earlier ../earlier"]

Run nothing else meanwhile.
"""

import logging
import os
import shutil
import time
from dataclasses import asdict
from pathlib import Path
from pkgutil import resolve_name
from tempfile import TemporaryDirectory
from typing import Annotated

import pandas as pd
import typer

from data_prep.catalogue import DataFolder, source_named
from experiments.benchmarks.bench import Bench
from experiments.study import RESULTS, Rivals
from plant_models import PlantModelsError, __version__, cache_folder, cli
from plant_models.backend import current_device
from plant_models.console import duration, log
from plant_models.files import read_table, write_table
from plant_models.settings import SAMPLE

# Each is the function of that name in its module of `benchmarks/`. Training comes first, so that its runs serve again.
USUAL = {
    **dict.fromkeys(("train-plantxvit", "train-lite", "train-few", "host-step"), "training"),
    **dict.fromkeys(("predict-lite", "predict-plantxvit", "quantised-dinov2", "lite-latency"), "predicting"),
    **dict.fromkeys(("explain", "audit", "measure", "export"), "using"),
}
# These run only when they are named.
PARTS = USUAL | {"main-command": "long", "dinov2-to-timm": "long", "gpu": "gpu"}


def benchmark(
    dataset: str = "coffee",
    data: DataFolder = None,
    only: Annotated[
        str, typer.Option(help=f"Between commas, of {', '.join(PARTS)}. The others keep their results.")
    ] = ",".join(USUAL),
    rivals: Rivals = None,
    earlier: Annotated[Path | None, typer.Option(help="A checkout of an earlier release, to time beside.")] = None,
) -> None:
    if not set(only.split(",")) <= PARTS.keys():
        raise PlantModelsError(f"--only takes {', '.join(PARTS)}.")
    if earlier and not (earlier / "plant_models").is_dir():
        raise PlantModelsError(f"{earlier} holds no plant-models. See docs/benchmarks.md for how to check one out.")
    source, failed = source_named(dataset, data), []
    log.setLevel(logging.ERROR)
    with TemporaryDirectory() as scratch:
        # The benchmarks empty the cache, so they get their own, which starts with the weights already fetched.
        if (weights := cache_folder() / "weights").exists():
            shutil.copytree(weights, f"{scratch}/cache/weights")
        os.environ["PLANT_MODELS_CACHE"] = f"{scratch}/cache"
        bench = Bench(source, Path(scratch), rivals, earlier and earlier.absolute(), data and data.absolute())
        for part in only.split(","):
            print(f"Timing {part}", flush=True)
            try:
                _time_and_keep(part, bench, dataset)
            except PlantModelsError as error:
                print(error, flush=True)
                failed.append(part)
    if failed:
        raise PlantModelsError(f"Some parts failed. Mend the cause, and repeat them with --only {','.join(failed)}.")


def _time_and_keep(part: str, bench: Bench, dataset: str) -> None:
    began, rows = time.perf_counter(), resolve_name(f"experiments.benchmarks.{PARTS[part]}:{part.replace('-', '_')}")
    table = pd.DataFrame(map(asdict, rows(bench)))
    table.insert(6, "ratio", table["theirs"].astype(float) / table["ours"])
    table = table.round(3)
    print(table.fillna(float("nan")).to_string(index=False, na_rep=""))
    print(f"That took {duration(time.perf_counter() - began)}.", flush=True)
    if dataset == SAMPLE:
        return
    device, file = current_device(), RESULTS / "benchmark.csv"
    table = table.assign(part=part, data=dataset, device=f"{device.name}, {device.cores} cores", release=__version__)
    if file.exists():
        kept = read_table(file)
        table = pd.concat([kept[kept["part"].isin(PARTS.keys() - {part})], table])
    write_table(file, table)


if __name__ == "__main__":
    cli.run_command(lambda: typer.run(benchmark))
