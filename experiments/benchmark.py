"""Times the main commands beside their alternatives, in one run on one machine.

    make benchmark [DATASET=coffee] [ARGS="--only using --rivals rivals/bin/python"]

Run nothing else meanwhile.
"""

import logging
import os
import shutil
from dataclasses import asdict
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import pandas as pd
import typer

from data_prep.catalogue import source_named
from experiments.benchmarks.bench import Bench
from experiments.study import RESULTS, Rivals
from plant_models import PlantModelsError, __version__, cache_folder, cli
from plant_models.backend import current_device
from plant_models.console import log
from plant_models.files import read_table, write_table
from plant_models.settings import SAMPLE

PARTS = ("training", "using")
# Run only when it is named.
GPU_PART = "gpu"


def benchmark(
    dataset: str = "coffee",
    data: Path | None = None,
    only: Annotated[str, typer.Option(help="Parts between commas. The others keep their results.")] = ",".join(PARTS),
    rivals: Rivals = None,
) -> None:
    if not set(only.split(",")) <= {*PARTS, GPU_PART}:
        raise PlantModelsError(f"--only takes {', '.join(PARTS)} and {GPU_PART}.")
    source, device, file = source_named(dataset, data), current_device(), RESULTS / "benchmark.csv"
    log.setLevel(logging.ERROR)
    with TemporaryDirectory() as scratch:
        # The benchmarks empty the cache, so they get their own, which starts with the weights already fetched.
        if (weights := cache_folder() / "weights").exists():
            shutil.copytree(weights, f"{scratch}/cache/weights")
        os.environ["PLANT_MODELS_CACHE"] = f"{scratch}/cache"
        bench = Bench(source, Path(scratch), rivals)
        for part in only.split(","):
            print(f"Timing {part}", flush=True)
            table = pd.DataFrame(map(asdict, import_module(f"experiments.benchmarks.{part}").measure(bench)))
            table.insert(6, "ratio", table["theirs"].astype(float) / table["ours"])
            table = table.round(3)
            print(table.fillna(float("nan")).to_string(index=False, na_rep=""), flush=True)
            if dataset != SAMPLE:
                table = table.assign(
                    part=part, data=dataset, device=f"{device.name}, {device.cores} cores", release=__version__
                )
                others = [read_table(file).loc[lambda kept, part=part: kept["part"] != part]] if file.exists() else []
                write_table(file, pd.concat([*others, table]))


if __name__ == "__main__":
    cli.run_command(lambda: typer.run(benchmark))
