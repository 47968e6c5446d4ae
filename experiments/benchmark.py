"""Times the features beside their alternatives, in one run on one machine.

    make benchmark [DATASET=coffee] [ARGS="--only graphs --rivals rivals/bin/python"]

About five minutes on 2 cores. Run nothing else meanwhile.
"""

from dataclasses import asdict
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated
from unittest.mock import patch

import pandas as pd
import typer

from data_prep.catalogue import source_named
from experiments.benchmarks.bench import Bench
from experiments.study import RESULTS, Rivals
from plant_models import PlantModelsError, cli
from plant_models.backend import start
from plant_models.data.sources import SAMPLE
from plant_models.files import read_table, write_table

PARTS = ("preparation", "graphs", "explanations", "training", "exports", "commands")


def benchmark(
    dataset: str = "coffee",
    data: Path | None = None,
    only: Annotated[str, typer.Option(help="Parts between commas. The others keep their results.")] = ",".join(PARTS),
    rivals: Rivals = None,
) -> None:
    if not set(only.split(",")) <= set(PARTS):
        raise PlantModelsError(f"--only takes {', '.join(PARTS)}.")
    source, device, file = source_named(dataset, data), start(), RESULTS / "benchmark.csv"
    for part in only.split(","):
        with TemporaryDirectory() as scratch, patch.dict("os.environ"):
            rows = import_module(f"experiments.benchmarks.{part}").measure(Bench(source, Path(scratch), rivals))
            table = pd.DataFrame(map(asdict, rows))
        table = table.assign(ratio=table["theirs"].astype(float) / table["ours"]).round(2)
        print(table.to_string(index=False, na_rep=""), flush=True)
        if dataset != SAMPLE:
            table = table.assign(part=part, data=dataset, device=f"{device.name}, {device.cores} cores")
            others = [read_table(file).loc[lambda kept, part=part: kept["part"] != part]] if file.exists() else []
            write_table(file, pd.concat([*others, table]))


if __name__ == "__main__":
    cli.run_command(lambda: typer.run(benchmark))
