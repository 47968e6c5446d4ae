"""Whole commands: how soon they start, and whether memory grows with the photos."""

import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import plant_models
from experiments.benchmarks.bench import COMMAND, Bench, Row, seconds


def measure(bench: Bench) -> Iterator[Row]:
    yield Row("plant-models --help", "s", seconds(lambda: subprocess.check_output([*COMMAND, "--help"]))[0])
    _until_training(bench)
    yield Row("train, from a warm cache to the start of the first epoch", "s", _until_training(bench))

    run = plant_models.train("sample", out=bench.folder(), image_size=40, epochs=1, figures=False)
    few, many = (_explaining_megabytes(bench, run.folder, count) for count in (10, 1000))
    yield Row("explain 1,000 photos, tiny model", "peak MB", many, "10 photos", few)


def _until_training(bench: Bench) -> float:
    began = time.perf_counter()
    command = [*COMMAND, "train", bench.source.location, "--out", str(bench.folder())]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        assert process.stderr
        next(line for line in process.stderr if line.startswith("Starting epoch"))
        process.kill()
    return time.perf_counter() - began


def _explaining_megabytes(bench: Bench, run: Path, count: int) -> float:
    photos = bench.folder()
    for number, path in enumerate(bench.photos(count)):
        shutil.copy(path, photos / f"{number}{path.suffix}")
    options = ["--method", "gradcam,lrp-epsilon-plus", "--out", str(bench.folder())]
    # A child's peak starts from its parent's size, so a small process stands between.
    peak = "import resource as r, subprocess, sys; subprocess.check_output(sys.argv[1:]); print(r.getrusage(-1)[2])"
    kilobytes = subprocess.check_output(
        [sys.executable, "-c", peak, *COMMAND, "explain", str(run), str(photos), *options]
    )
    return int(kilobytes) / 1000
