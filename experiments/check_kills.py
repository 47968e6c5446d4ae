"""Kills a training and export at random moments, runs the same command again, and compares with an unbroken run.

    make check-kills [ARGS="--kills 20"]

Each try starts from an empty cache, on the sample at a small size. Five to ten minutes on 2 cores.
"""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
import typer

from experiments.study import RESULTS
from plant_models import PlantModelsError, cli
from plant_models.data.sample import sample_folder
from plant_models.files import write_table
from plant_models.parallel import parallel_map

_MAKE = [sys.executable, "-m", "experiments.make_targets"]
_OPTIONS = ["--image-size", "40", "--epochs", "8", "--weights", "random", "--set", "frozen_through=stem_scale"]
# The first of these that the run folder holds tells how far it got.
_PHASES = {
    "saved_model": "finished", "metrics.csv": "exporting", "config.json": "training and scoring",
    "": "starting and preparing",
}  # fmt: skip


def attempt(seconds: float | None) -> dict[str, Any]:
    with TemporaryDirectory() as scratch:
        run = Path(scratch) / "run"
        shutil.copytree(sample_folder() / "photos", Path(scratch) / "leaves")
        command = [*_MAKE, "train", "plantxvit-leaves", "--data", scratch, "--out", str(run)]

        def start() -> subprocess.Popen[bytes]:
            environment = os.environ | {"PLANT_MODELS_CACHE": f"{scratch}/cache"}
            quiet = subprocess.DEVNULL
            return subprocess.Popen([*command, *_OPTIONS, "--no-figures"], env=environment, stdout=quiet, stderr=quiet)

        phase = "not killed"
        if seconds is not None:
            with start() as process:
                time.sleep(seconds)
                process.kill()
            phase = next(phase for name, phase in _PHASES.items() if not name or (run / name).exists())
            if phase == "finished":
                return attempt(round(0.9 * seconds, 2))  # too late to test anything
        began = time.perf_counter()
        finished = start().wait() == 0 and (run / "saved_model").exists()
        return {
            "killed_after": seconds,
            "phase": phase,
            "finished": finished,
            "seconds_to_finish": round(time.perf_counter() - began, 1),
            "scores": finished and (run / "metrics.csv").read_text() + (run / "predictions.csv").read_text(),
        }


def check(kills: int = 20) -> None:
    # Two at once, as the tries will run, so that the moments span a whole run.
    unbroken, _ = parallel_map(attempt, [None, None])
    moments = (np.arange(kills) + np.random.default_rng(0).random(kills)) / kills
    table = pd.DataFrame(parallel_map(attempt, (moments * unbroken["seconds_to_finish"]).round(2)))
    table["same_scores"] = table.pop("scores") == unbroken["scores"]
    write_table(RESULTS / "check-kills.csv", table)
    print(table.to_string(index=False))
    if not (table["finished"] & table["same_scores"]).all():
        raise PlantModelsError("A killed run did not finish, or gave other scores.")


if __name__ == "__main__":
    cli.run_command(lambda: typer.run(check))
