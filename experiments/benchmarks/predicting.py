"""`predict` and the LiteRT exports, beside plain Keras and PyTorch."""

from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

import plant_models
from experiments.benchmarks.bench import (
    LARGE,
    LITE,
    SMALL,
    Bench,
    Row,
    by_command,
    command_row,
    described,
    files_in,
    plainly,
)
from plant_models.files import read_table

_TWELVE_MEGAPIXELS = (4000, 3000)


def predict_lite(bench: Bench) -> Iterator[Row]:
    run = bench.run(LITE)
    for folder in (bench.linked(20), _enlarged(bench.linked(SMALL))):
        ours, theirs = by_command("predict", run.folder, folder), plainly("predict", run.model_file, folder)
        yield command_row(f"predict {LITE}", described(folder), ours, "plain Keras", theirs)


def predict_plantxvit(bench: Bench) -> Iterator[Row]:
    run, folder, tables = bench.run("plantxvit"), bench.linked(LARGE), bench.folder()
    exact = plant_models.export(run, "litert")
    in_float = by_command("predict", exact.path, folder, "--csv", tables / "float.csv")
    plain = plainly("predict", run.model_file, folder)
    yield command_row("predict plantxvit, float LiteRT", described(folder), in_float, "plain Keras", plain)

    small = plant_models.export(run, "litert", quantise=True)
    quantised = by_command("predict", small.path, folder, "--csv", tables / "quantised.csv")
    same = (read_table(tables / "float.csv")["label"] == read_table(tables / "quantised.csv")["label"]).mean()
    note = f"Form: {small.quantisation}; {same:.1%} of the labels are the same."
    yield command_row("predict plantxvit, quantised", described(folder), quantised, "its float export", in_float, note)


def quantised_dinov2(bench: Bench) -> Iterator[Row]:
    made = plant_models.export(bench.run("dinov2", backbone="small", views=0), "litert", quantise=True)
    note = f"Form: {made.quantisation}; {made.megabytes:.1f} MB; {made.agreement:.1%} of the labels are the same."
    yield Row(
        "dinov2 small, quantised", "1, prepared", "ms a photo", made.milliseconds,
        "its backbone in eager PyTorch, float32", _in_pytorch(bench, "dinov2-small"), note=note,
    )  # fmt: skip


def lite_latency(bench: Bench) -> Iterator[Row]:
    ours, theirs = plant_models.export(bench.run(LITE), "litert").milliseconds, _in_pytorch(bench, "mobilenet")
    against = "MobileNetV3-Large in eager PyTorch, another network"
    yield Row(f"{LITE} in LiteRT", "1, prepared", "ms a photo", ours, against, theirs)


def _in_pytorch(bench: Bench, network: str) -> float | None:
    rival = bench.rival("timm_latency", network)
    return 1000 * rival.told["seconds"] if rival else None


def _enlarged(folder: Path) -> Path:
    """Its photos at a camera's size, with grain: smooth ones would decode unrealistically fast."""
    grain = np.random.default_rng(0).integers(0, 7, (*_TWELVE_MEGAPIXELS[::-1], 1), np.uint8).repeat(3, axis=2)
    for link in files_in(folder):
        pixels = cv2.add(cv2.resize(cv2.imread(str(link)), _TWELVE_MEGAPIXELS), grain)
        link.unlink()
        cv2.imwrite(str(link.with_suffix(".jpg")), pixels, [cv2.IMWRITE_JPEG_QUALITY, 90])
    return folder
