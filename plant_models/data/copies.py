"""Finding copies of a photo: the same file, or one that was resized, recompressed, flipped or turned."""

from collections.abc import Hashable, Iterable, Iterator, Sequence

import numpy as np
from PIL import Image
from scipy.cluster.hierarchy import DisjointSet

HASH_BITS = 256
MAX_DISTANCE = 40
_THUMBNAIL = 32
_BLOCK = 1024
# Rows 1 to 16 of the orthonormal DCT-II.
_FREQUENCIES = np.arange(1, 17)
_DCT = np.cos(np.pi * _FREQUENCIES[:, None] * (np.arange(_THUMBNAIL) + 0.5) / _THUMBNAIL) / 4
_MIRROR = (-1.0) ** _FREQUENCIES


def perceptual_hash(image: Image.Image) -> np.ndarray:
    """256 signs for each of the picture's 8 flips and turns; zeros for a picture with no detail to compare."""
    grey = np.asarray(image.convert("L").resize((_THUMBNAIL, _THUMBNAIL), Image.Resampling.BOX), np.float64)
    spectrum = _DCT @ grey @ _DCT.T
    if np.median(np.abs(spectrum)) < 0.25:
        return np.zeros((8, HASH_BITS), np.int8)
    flips = [spectrum, spectrum * _MIRROR, spectrum * _MIRROR[:, None], spectrum * _MIRROR * _MIRROR[:, None]]
    views = np.stack(flips + [flip.T for flip in flips]).reshape(8, HASH_BITS)
    return np.where(views > np.median(views, axis=1, keepdims=True), 1, -1).astype(np.int8)


def _matches(hashes: np.ndarray, upright: np.ndarray, later_only: bool) -> Iterator[tuple[int, int]]:
    """The index pairs that differ in at most `MAX_DISTANCE` bits, under the best flip or turn of the first."""
    # For vectors of signs, a dot product is the length less twice the Hamming distance.
    least_product = HASH_BITS - 2 * MAX_DISTANCE
    for start in range(0, len(hashes), _BLOCK):
        views = hashes[start : start + _BLOCK].reshape(-1, HASH_BITS).astype(np.float32)
        for other in range(start if later_only else 0, len(upright), _BLOCK):
            products = views @ upright[other : other + _BLOCK].astype(np.float32).T
            for row in np.flatnonzero(products.max(axis=1) >= least_product):
                for column in np.flatnonzero(products[row] >= least_product):
                    yield int(start + row // 8), int(other + column)


def matches_any(hashes: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Whether each photo is a copy of one whose upright hash is in `known`."""
    return np.isin(np.arange(len(hashes)), [index for index, _ in _matches(hashes, known, later_only=False)])


def pairs_sharing(keys: Sequence[Hashable]) -> Iterable[tuple[int, int]]:
    """Links each index to the first with the same key. An empty key links nothing."""
    first: dict[Hashable, int] = {}
    return ((first.setdefault(key, index), index) for index, key in enumerate(keys) if key != "")


def connect(count: int, pairs: Iterable[tuple[int, int]]) -> np.ndarray:
    """For each of `count` items, the lowest index that a chain of pairs joins it to."""
    sets = DisjointSet(range(count))
    for pair in pairs:
        sets.merge(*pair)
    _, lowest, inverse = np.unique([sets[index] for index in range(count)], return_index=True, return_inverse=True)
    return lowest[inverse]


def find_copies(digests: Sequence[str], hashes: np.ndarray) -> np.ndarray:
    """A number for each photo, shared by its copies. The grouping does not depend on the photos' order."""
    _, first, inverse = np.unique(np.asarray(digests), return_index=True, return_inverse=True)
    distinct = hashes[first]
    return connect(len(first), _matches(distinct, distinct[:, 0], later_only=True))[inverse]
