"""Unlabelled photos, prepared on the way to a model without touching the cache."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from PIL import Image

from plant_models.data.cache import Arrays
from plant_models.data.photo_files import photos_under
from plant_models.data.photos import read_photo
from plant_models.data.preprocessing import decoding_size, prepare
from plant_models.data.sources import source_root
from plant_models.errors import PlantModelsError, UnreadablePhoto
from plant_models.inputs import Preprocessing
from plant_models.parallel import parallel_map
from plant_models.settings import SAMPLE

Photos = str | Path | Sequence[str | Path]


@dataclass(frozen=True)
class Photo:
    """A prepared photo, or the reason that it could not be read."""

    path: Path
    arrays: Arrays = field(default_factory=dict)
    display: np.ndarray = field(default_factory=lambda: np.empty(0))
    error: str = ""


def find_photos(photos: Photos) -> list[Path]:
    """The files named, and the photos below each folder named."""
    found: list[Path] = []
    for name in [photos] if isinstance(photos, str | Path) else photos:
        path = source_root(SAMPLE) if name == SAMPLE else Path(name).expanduser()
        inside = list(photos_under(path)) if path.is_dir() else [path]
        if not inside:
            raise PlantModelsError(f"{path} holds no photos. Name a photo, or a folder that has some.")
        found += inside
    if not found:
        raise PlantModelsError("Name at least one photo or folder.")
    return list(dict.fromkeys(found))


def prepared_photos(
    paths: Iterable[Path], preprocessing: Preprocessing, display: Callable[[Image.Image], np.ndarray] | None = None
) -> Iterator[Photo]:
    """`display` makes the copy of each photo that a heatmap is drawn on."""

    def load(path: Path) -> Photo:
        try:
            picture = read_photo(path, decoding_size(preprocessing))
        except UnreadablePhoto as error:
            return Photo(path, error=str(error))
        return Photo(path, prepare(picture, preprocessing), display(picture) if display else np.empty(0))

    return parallel_map(load, paths)
