"""`predict`, `explain`, `export` and `audit`, each beside plain Keras or the usual library."""

import time
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

import plant_models
from experiments.benchmarks.bench import LARGE, SMALL, Bench, Row, by_command, command_row, files_in, plainly

_LITE = "plantxvit-lite"
_TWELVE_MEGAPIXELS = (4000, 3000)


def measure(bench: Bench) -> Iterator[Row]:
    for model, folder in (
        (_LITE, bench.linked(20)),
        (_LITE, _enlarged(bench.linked(200))),
        ("plantxvit", bench.linked(LARGE)),
    ):
        run = bench.run(model)
        ours, theirs = by_command("predict", run.folder, folder), plainly("predict", run.model_file, folder)
        yield command_row(f"predict {model}", _described(folder), ours, "plain Keras", theirs)

    lite, folder = bench.run(_LITE), bench.linked(SMALL)
    theirs = plainly("gradcam", lite.model_file, lite.spec.heatmap_layer, folder, bench.folder())
    began = time.perf_counter()
    count = len(plant_models.explain(lite, folder, bench.folder(), "gradcam"))
    taken = time.perf_counter() - began
    yield Row("explain gradcam", str(count), "s, call", taken, "tf-explain GradCAM", theirs.told["seconds"])

    ours, rival = by_command("audit", folder, "--out", bench.folder()), bench.rival("cleanvision_time", folder)
    yield command_row("audit", _described(folder), ours, "CleanVision, copies only", rival)

    run = bench.run("cbam-vgg16")
    ours, theirs = by_command("export", run.folder), plainly("export", run.folder, bench.folder())
    yield command_row("export savedmodel, checked", "cbam-vgg16", ours, "model.export, unchecked", theirs)

    small, large = (plant_models.export(bench.run(model), "litert").milliseconds for model in (_LITE, "plantxvit"))
    latency, rival = (f"{_LITE} in LiteRT", "1, prepared", "ms a photo", small), bench.rival("timm_latency")
    yield Row(*latency, "plantxvit in LiteRT", large)
    yield Row(*latency, "MobileNetV3-Large in eager PyTorch", 1000 * rival.told["seconds"] if rival else None)


def _described(folder: Path) -> str:
    photos = files_in(folder)
    with Image.open(photos[0]) as first:
        return f"{len(photos):,} of {first.width}x{first.height}"


def _enlarged(folder: Path) -> Path:
    """Its photos at a camera's size, with grain: smooth ones would decode unrealistically fast."""
    grain = np.random.default_rng(0).integers(0, 7, (*_TWELVE_MEGAPIXELS[::-1], 1), np.uint8).repeat(3, axis=2)
    for link in files_in(folder):
        pixels = cv2.add(cv2.resize(cv2.imread(str(link)), _TWELVE_MEGAPIXELS), grain)
        link.unlink()
        cv2.imwrite(str(link.with_suffix(".jpg")), pixels, [cv2.IMWRITE_JPEG_QUALITY, 90])
    return folder
