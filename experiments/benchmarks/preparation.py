"""Before any model: preparing photos, building graphs and auditing."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from unittest.mock import patch

import cv2
import numpy as np
from PIL import Image
from skimage.graph import rag_mean_color
from skimage.segmentation import slic

from data_prep.catalogue import source_named
from data_prep.data_set import DataMissing
from experiments.baselines.common import photos_in
from experiments.benchmarks.bench import LARGE, SMALL, Bench, Row, cost_of, seconds
from plant_models.data.batches import without_autotuning
from plant_models.data.dataset import prepare_dataset
from plant_models.data.graphs import COMPACTNESS, build_graph
from plant_models.data.photo_files import photos_under
from plant_models.data.photos import read_photo
from plant_models.data.preprocessing import resize
from plant_models.data.sources import read_source
from plant_models.parallel import parallel_map
from plant_models.inputs import Preprocessing

TWELVE_MEGAPIXELS = (4000, 3000)


def measure(bench: Bench) -> Iterator[Row]:
    folders = [bench.linked(LARGE), *(enlarged(bench, 64, size) for size in ((2048, 1365), TWELVE_MEGAPIXELS))]
    for folder in folders:
        count = len(list(photos_under(folder)))
        ours, theirs = seconds(partial(_prepare, bench, folder), partial(_plain_pass, folder))
        yield Row(
            "prepare", described(folder), "ms a photo", 1e3 * ours / count, "one plain pass", 1e3 * theirs / count
        )
    yield from _graphs(bench)

    audited = [bench.linked(SMALL), folders[0]]
    with suppress(DataMissing):
        other = source_named("plantvillage", bench.data)
        audited[1] = Bench(other, bench.data, bench.scratch, None).linked(2500)
    for folder in audited:
        rival = cost_of(bench.rivals, "-m", "experiments.rivals.cleanvision_time", folder) if bench.rivals else None
        yield from bench.both_ways(
            "audit", described(folder), "CleanVision, copies only", rival, "audit", folder, out="a"
        )


def described(folder: Path) -> str:
    photos = list(photos_under(folder))
    with Image.open(photos[0]) as first:
        return f"{len(photos):,} of {first.width}x{first.height}"


def enlarged(bench: Bench, count: int, size: tuple[int, int]) -> Path:
    """The data's photos at a camera's size, with grain: smooth ones would decode unrealistically fast."""
    folder = bench.linked(count)
    grain = np.random.default_rng(0).integers(0, 7, (*size[::-1], 1), np.uint8).repeat(3, axis=2)

    def enlarge(link: Path) -> None:
        pixels = cv2.add(cv2.resize(np.asarray(read_photo(link)), size), grain)
        link.unlink()
        Image.fromarray(pixels).save(link.with_suffix(".jpg"), quality=90)

    list(parallel_map(enlarge, list(photos_under(folder))))
    return folder


def _prepare(bench: Bench, folder: Path) -> None:
    with patch.dict("os.environ", PLANT_MODELS_CACHE=str(bench.folder())):
        prepare_dataset(read_source(folder), Preprocessing(224))


def _plain_pass(folder: Path) -> None:
    list(without_autotuning(photos_in(str(folder))))


def _graphs(bench: Bench) -> Iterator[Row]:
    photos = [resize(read_photo(path), 128) for path in bench.photos(20)]
    times = seconds(
        lambda: [rag_mean_color(pixels, slic(pixels, 50, COMPACTNESS, start_label=0)) for pixels in photos],
        lambda: [build_graph(pixels, 50, "rgb") for pixels in photos],
        lambda: [build_graph(pixels, 50, "rich") for pixels in photos],
    )
    theirs, *ours = (1000 * each / len(photos) for each in times)
    for features, taken in zip(("mean colours", "93 features"), ours, strict=True):
        yield Row(f"graph, {features}", "one core", "ms a photo", taken, "scikit-image, mean colours", theirs)
