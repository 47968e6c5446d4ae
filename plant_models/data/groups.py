"""Which photos must stay on one side of a split: near-duplicates, bursts, and the user's own groups."""

from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from plant_models.data.borders import border_of
from plant_models.data.bursts import burst_pairs, capture_of
from plant_models.data.cache import ArrayCache, Arrays, build_once, key_of
from plant_models.data.copy_names import trace_names
from plant_models.data.near_duplicates import connect, find_near_duplicates, pairs_sharing
from plant_models.data.signatures import signature_of

# Raise this whenever reading a photo, `describe` or the search gives other results than before.
_VERSION = 1


def description_store() -> ArrayCache:
    """What `describe` gives for each photo. It is the same for every model."""
    return ArrayCache("copies", "descriptions", _VERSION)


def describe(path: Path, picture: Image.Image) -> Arrays:
    signature, (camera, second) = signature_of(picture), capture_of(path)
    grey = signature["grey"].astype(int)
    corners = grey[[0, 0, -1, -1], [0, -1, 0, -1]]
    filled_corners = 2 * (corners < 8).all() + (corners > 247).all()
    detail = sum(np.abs(np.diff(grey, axis=axis)).mean() for axis in (0, 1))
    return signature | {
        "border": border_of(picture),
        "capture": np.array([int(key_of(camera)[:12], 16), second], float),
        # Lower is more like an original. Editing tends to drop the time, fill corners, lose pixels and blur.
        "wear": np.array([np.nan_to_num(second, nan=np.inf), filled_corners, -picture.width * picture.height, -detail]),
    }


def with_groups(photos: pd.DataFrame) -> pd.DataFrame:
    """The table with `copy`, `group` and `anchor`, and with the user's own groups kept as `given_group`."""
    store, given = description_store(), photos["group"]
    names = trace_names(list(photos["path"]), list(photos["label"]))
    copy = connect(len(photos), [*pairs_sharing(sets_by_content(photos["digest"])), *pairs_sharing(names["family"])])
    cameras, seconds = np.transpose([store.read(digest, "capture") for digest in photos["digest"]])
    # Two plants that the user tells apart are not one burst.
    bursts = burst_pairs(pd.Series(cameras).astype(str) + given, pd.Series(seconds))
    joined = connect(len(photos), [*pairs_sharing(copy), *pairs_sharing(given), *bursts])
    # Named by content, so that renaming or moving files leaves the split as it is.
    group = photos["digest"].str[:12].groupby(joined).transform("min")
    return photos.assign(copy=copy, group=group, given_group=given, anchor=_anchors(photos, names["original"], joined))


def _anchors(photos: pd.DataFrame, original: pd.Series, joined: np.ndarray) -> pd.Series:
    """What decides each group's place in the split, chosen so that a photo that joins it seldom changes it.

    That is the user's name for the group; failing that, its original photo; failing that, the original's name.
    """
    store = description_store()
    given, named_copy = photos["group"] != "", original != ""
    ranks = pd.DataFrame(np.stack([store.read(digest, "wear") for digest in photos["digest"]]))
    ranks.loc[given | named_copy] = 0
    ranks.insert(0, "kind", np.select([given, named_copy], [0, 2], 1))
    ranks["name"] = photos["group"].where(given, original.where(named_copy, photos["digest"]))
    best = ranks.assign(joined=joined).sort_values(list(ranks.columns))
    return best.groupby("joined")["name"].transform("first")


def sets_by_content(digests: pd.Series) -> np.ndarray:
    """A number for each photo, shared by those that look like its near-duplicates."""
    # Sorted, so that the result does not depend on the photos' names or order.
    distinct, inverse = np.unique(digests.to_numpy(str), return_inverse=True)
    store = description_store()

    def search(file: Path) -> None:
        np.save(file, find_near_duplicates(len(distinct), lambda index: store[distinct[index]]))

    return np.load(build_once(f"copies/{key_of(_VERSION, distinct.tolist())}.npy", search))[inverse]
