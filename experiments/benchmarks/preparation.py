"""Preparing full-size JPEGs into an empty cache, beside one pass of `image_dataset_from_directory`."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import cv2
import keras
import numpy as np
from PIL import Image

from experiments.benchmarks.bench import Bench, Row, seconds
from plant_models.data.dataset import prepare_dataset
from plant_models.data.photos import read_photo
from plant_models.data.sources import read_source
from plant_models.settings import Preparation

_PHOTOS = 64


def measure(bench: Bench) -> Iterator[Row]:
    for width, height in ((2048, 1365), (4000, 3000)):
        folder = _enlarged(bench, width, height)
        megabytes = sum(file.stat().st_size for file in folder.rglob("*.jpg")) / _PHOTOS / 1e6
        ours, theirs = (
            1000 * each / _PHOTOS for each in seconds(partial(_ours, bench, folder), partial(_plain, folder))
        )
        what = f"prepare {width}x{height} JPEGs of {megabytes:.1f} MB"
        yield Row(what, "ms a photo", ours, "image_dataset_from_directory", theirs)


def _enlarged(bench: Bench, width: int, height: int) -> Path:
    """The data's photos at a camera's size, with grain: smooth ones would decode unrealistically fast."""
    folder = bench.folder()
    grain = np.random.default_rng(0).integers(0, 7, (height, width, 1), np.uint8).repeat(3, axis=2)
    for number, path in enumerate(bench.photos(_PHOTOS)):
        (folder / str(number % 2)).mkdir(exist_ok=True)
        pixels = cv2.add(cv2.resize(np.asarray(read_photo(path)), (width, height)), grain)
        Image.fromarray(pixels).save(folder / f"{number % 2}/{number}.jpg", quality=90)
    return folder


def _ours(bench: Bench, folder: Path) -> None:
    bench.empty_the_cache()
    prepare_dataset(read_source(folder), Preparation(224))


def _plain(folder: Path) -> None:
    list(keras.utils.image_dataset_from_directory(folder, image_size=(224, 224), batch_size=16, verbose=False))
