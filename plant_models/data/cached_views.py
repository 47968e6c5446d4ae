"""Altered views that are made once and kept in the cache, where they stand beside the photos as photos of their own."""

import hashlib
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from plant_models.data.dataset import Dataset, model_input
from plant_models.data.photos import read_photo
from plant_models.data.preprocessing import decoding_size, resize
from plant_models.data.views import camera_view, field_view, resampled_view, whole_view
from plant_models.parallel import parallel_map
from plant_models.runs import Run
from plant_models.tasks import Grade

# Raise this whenever a view gives other pixels than before.
_VERSION = 1
_VALIDATION_VIEWS = 100
_MOST_A_PHOTO, _MOST_OF_ONE_PHOTO = 2, 12  # on average, and in a rare class
FIELD, CAMERA, WHOLE, RESAMPLED = "field", "camera", "whole", "resampled"
_DRAWINGS = {FIELD: field_view, CAMERA: camera_view, WHOLE: whole_view, RESAMPLED: resampled_view}


@dataclass(frozen=True)
class Views:
    """Each method gives rows of `photos` with the `digest` of a view, and its kind as `view`."""

    dataset: Dataset
    kinds: tuple[str, ...]

    @classmethod
    def for_run(cls, dataset: Dataset, run: Run) -> Views:
        if run.settings.task == Grade.name:
            return cls(dataset, (WHOLE,))
        return cls(dataset, (FIELD,) if run.spec.slow_backbone else (FIELD, CAMERA))

    def for_training(self, photos: pd.DataFrame, most: int) -> pd.DataFrame:
        """For the training photos of one source."""
        if photos["fold"].any():
            return self.one_each(photos)
        return self._made(_balanced(photos, min(most, _MOST_A_PHOTO * len(photos)) // len(self.kinds)))

    def for_validation(self, photos: pd.DataFrame) -> pd.DataFrame:
        return self._made(_balanced(photos, min(_VALIDATION_VIEWS, 3 * len(photos))))

    def one_each(self, photos: pd.DataFrame) -> pd.DataFrame:
        """For photos in folds, so that all folds share their views."""
        return self._made(photos.assign(number=0))

    def _made(self, photos: pd.DataFrame) -> pd.DataFrame:
        """A view follows from its photo's content alone, so runs with any seed share it and its frozen features."""
        store, preprocessing, root = self.dataset.store, self.dataset.preprocessing, self.dataset.source.root

        def make(row: list[Any]) -> str:
            path, digest, number, kind = row
            if (key := view_key(digest, number, kind)) not in store:
                pixels = resize(read_photo(root / path, decoding_size(preprocessing)), preprocessing.size)
                view = _DRAWINGS[kind](pixels, np.random.default_rng([int(digest[:16], 16), number]))
                store[key] = model_input(Image.fromarray(view), preprocessing)
            return key

        rows = pd.concat([photos.assign(view=kind) for kind in self.kinds], ignore_index=True)
        keys = parallel_map(make, rows[["path", "digest", "number", "view"]].to_numpy(object).tolist())
        return rows.assign(digest=list(keys)).drop(columns="number")


def _balanced(photos: pd.DataFrame, count: int) -> pd.DataFrame:
    """About `count` rows, as many of each class, each with the `number` of its photo's view."""
    each, chosen = max(-(-count // photos["label"].nunique()), 1), []
    for _, rows in photos.sort_values("digest").drop_duplicates(["digest", "label"]).groupby("label"):
        places = np.arange(min(each, _MOST_OF_ONE_PHOTO * len(rows)))
        chosen.append(rows.iloc[places % len(rows)].assign(number=places // len(rows)))
    return pd.concat(chosen)


def view_key(digest: str, number: int, kind: str) -> str:
    name = "view" if kind == FIELD else f"{kind} view"
    return hashlib.sha256(f"{digest} {name} {number} {_VERSION}".encode()).hexdigest()
