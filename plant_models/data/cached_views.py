"""Altered views that are made once and kept in the cache, where they stand beside the photos as photos of their own."""

import hashlib

import numpy as np
import pandas as pd
from PIL import Image

from plant_models.data.dataset import Dataset, model_input
from plant_models.data.photos import read_photo
from plant_models.data.preprocessing import decoding_size, resize
from plant_models.data.views import field_view
from plant_models.parallel import parallel_map

# Raise this whenever a view gives other pixels than before.
_VERSION = 1
_VALIDATION_VIEWS = 100


def cached_views(dataset: Dataset, photos: pd.DataFrame, count: int) -> pd.DataFrame:
    """About `count` rows of `photos`, as many of each class, with the `digest` of a view.

    A view follows from its photo's content alone, so runs with any seed share it and its frozen features.
    """
    each = -(-count // photos["label"].nunique())
    classes = [rows for _, rows in photos.sort_values("digest").drop_duplicates(["digest", "label"]).groupby("label")]
    chosen = pd.concat(
        rows.iloc[np.arange(each) % len(rows)].assign(number=np.arange(each) // len(rows)) for rows in classes
    )

    store, preprocessing = dataset.store, dataset.preprocessing

    def make(row: tuple[str, str, int]) -> str:
        path, digest, number = row
        if (key := view_key(digest, number)) not in store:
            pixels = resize(read_photo(dataset.source.root / path, decoding_size(preprocessing)), preprocessing.size)
            view = field_view(pixels, np.random.default_rng([int(digest[:16], 16), number]))
            store[key] = model_input(Image.fromarray(view), preprocessing)
        return key

    keys = list(parallel_map(make, zip(chosen["path"], chosen["digest"], chosen.pop("number").tolist(), strict=True)))
    return chosen.assign(digest=keys).reset_index(drop=True)


def validation_views(dataset: Dataset, photos: pd.DataFrame) -> pd.DataFrame:
    return cached_views(dataset, photos, min(_VALIDATION_VIEWS, 3 * len(photos)))


def view_key(digest: str, number: int) -> str:
    return hashlib.sha256(f"{digest} view {number} {_VERSION}".encode()).hexdigest()
