"""Photo to graph on one core, beside scikit-image's way to the same edges and mean colours."""

from collections.abc import Iterator

from skimage.graph import rag_mean_color
from skimage.segmentation import slic

from experiments.benchmarks.bench import Bench, Row, seconds
from plant_models.data.graphs import COMPACTNESS, build_graph
from plant_models.data.photos import read_photo
from plant_models.data.preparation import resize


def measure(bench: Bench) -> Iterator[Row]:
    photos = [resize(read_photo(path), 128) for path in bench.photos(20)]
    times = seconds(
        lambda: [rag_mean_color(pixels, slic(pixels, 50, COMPACTNESS, start_label=0)) for pixels in photos],
        lambda: [build_graph(pixels, 50, "rgb") for pixels in photos],
        lambda: [build_graph(pixels, 50, "rich") for pixels in photos],
    )
    theirs, *ours = (1000 * each / len(photos) for each in times)
    for features, taken in zip(("mean colours", "rich features"), ours, strict=True):
        yield Row(f"photo to graph, {features}", "ms a photo", taken, "slic and rag_mean_color", theirs)
