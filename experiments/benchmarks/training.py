"""Training by the default recipe beside plain Keras `fit`, and what a step costs the host."""

import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

import plant_models
from experiments.benchmarks.bench import (
    LARGE,
    LITE,
    SMALL,
    Bench,
    Cost,
    Row,
    by_command,
    command_row,
    cost_of,
    files_in,
    plainly,
    release_of,
)

_FEW_A_CLASS = 15
# The second is more than a CPU's training holds in memory.
_HOST_PHOTOS = {1600: ("tensorflow", "jax"), 3200: ("tensorflow",)}


def train_plantxvit(bench: Bench) -> Iterator[Row]:
    yield _beside_plain_fit(bench, "plantxvit", SMALL, epochs=3)[0]


def train_lite(bench: Bench) -> Iterator[Row]:
    whole, theirs = _beside_plain_fit(bench, LITE, LARGE, epochs=2)
    yield whole
    run = bench.run(LITE)
    # The first epoch includes tracing.
    ours = run.table("history")["seconds"][1:].min() / run.metrics.loc["train", "n"]
    yield Row(
        f"an epoch of {LITE}", whole.size, "ms a photo", 1000 * ours, whole.against,
        1000 * theirs.told["seconds_a_photo"], note=whole.note,
    )  # fmt: skip


def train_few(bench: Bench) -> Iterator[Row]:
    classes = bench.source.table["label"].nunique()
    plant_models.build_model("dinov2", 2, image_size=28)  # fetches its weights before anything is timed
    folder = bench.linked(_FEW_A_CLASS * classes)
    ours = by_command("train", folder, "--model", "dinov2", "--out", bench.folder())
    yield command_row("train dinov2, cross-validated, with its report", f"{len(files_in(folder)):,}", ours, "", None)


def host_step(bench: Bench) -> Iterator[Row]:
    def milliseconds(photos: Path, backend: str, checkout: Path | None = None) -> float:
        command = sys.executable, Path(__file__).with_name("empty_model.py"), photos, bench.folder()
        return 1000 * cost_of(*command, checkout=checkout, KERAS_BACKEND=backend).told["seconds"]

    for count, backends in _HOST_PHOTOS.items():
        photos = _noise(bench.folder(), count)
        for backend in backends:
            ours = milliseconds(photos, backend)
            theirs = milliseconds(photos, backend, bench.earlier) if bench.earlier else None
            what = f"a step of an empty model at batch 32, on {backend}"
            yield Row(what, f"{count:,}", "ms of CPU", ours, release_of(bench.earlier), theirs)


def _beside_plain_fit(bench: Bench, model: str, count: int, epochs: int) -> tuple[Row, Cost]:
    plant_models.build_model(model, 2, image_size=32)  # fetches its weights before anything is timed
    folder, out = bench.linked(count), bench.folder()
    theirs = plainly("train", model, folder, epochs, bench.folder())
    options = "--set", "cross_validation=off", "--no-figures", "--out", out
    ours = by_command("train", folder, "--model", model, "--epochs", epochs, *options)
    run = bench.runs[model] = plant_models.Run.open(out)
    frozen = f", with layers frozen through {run.settings.frozen_through}" if run.settings.frozen_through else ""
    note = f"Ours is {run.settings.recipe} in {run.settings.precision}{frozen}; plain fit trains every layer."
    size = f"{len(files_in(folder)):,}, {epochs} epochs"
    return command_row(f"train {model}", size, ours, "plain fit, another recipe", theirs, note), theirs


def _noise(folder: Path, count: int) -> Path:
    """What the pictures show costs the host nothing, and small ones are quickly prepared."""
    rng = np.random.default_rng(0)
    for part, photos in (("train", count), ("val", 32), ("test", 8)):
        for number in range(photos):
            (home := folder / part / f"class{number % 4}").mkdir(parents=True, exist_ok=True)
            Image.fromarray(rng.integers(0, 256, (32, 32, 3), np.uint8)).save(home / f"{number}.png")
    return folder
