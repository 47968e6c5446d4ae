"""Finding near-duplicates by content: cheap candidates from an index, each confirmed on the pictures.

Every step takes a bounded amount of work for each photo, however many photos look alike.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator

import numpy as np
import pandas as pd
from scipy.cluster.hierarchy import DisjointSet

from plant_models.data.alignment import MIN_AGREEMENT, agreement_by_keypoints, agreement_in_frame
from plant_models.data.signatures import HASH_BITS, Signature, is_square, squared
from plant_models.parallel import parallel_map

Pair = tuple[int, int]

_MAX_HASH_DISTANCE = 40
_MAX_DESCRIPTOR_DISTANCE = 40
_SORTINGS = 16
_PAIRS_ALWAYS_KEPT = 100_000
_MIN_VOTES = 2
# A photo's candidates are tried best first, until this many have failed.
_MAX_FAILURES = 3
_BLOCK = 1024


def find_near_duplicates(count: int, signature: Callable[[int], Signature]) -> np.ndarray:
    """A number for each of `count` photos, shared by its near-duplicates. `signature` gives a photo's by its index."""
    sets = DisjointSet(range(count))

    def confirm(candidates: pd.DataFrame, view: Callable[[int], Signature], agreement: Callable[..., float]) -> None:
        failures = [0] * count
        for one, other, mirrored in candidates[["one", "other", "mirrored"]].itertuples(index=False):
            if max(failures[one], failures[other]) >= _MAX_FAILURES or sets.connected(one, other):
                continue
            if agreement(view(one), view(other), mirrored) >= MIN_AGREEMENT:
                sets.merge(one, other)
            else:
                failures[one] += 1
                failures[other] += 1

    def by_keypoints(view: Callable[[int], Signature]) -> pd.DataFrame:
        descriptors = [each["descriptors"] for each in parallel_map(view, range(count))]
        return _candidates(descriptors, _MAX_DESCRIPTOR_DISTANCE, _MIN_VOTES)

    def as_square(index: int) -> Signature:
        return squared(signature(index))

    hashes, square = [], np.zeros(count, bool)
    for index, each in enumerate(map(signature, range(count))):
        hashes.append(np.packbits(each["hash"] > 0, axis=1)[:, None])
        square[index] = is_square(each)
    confirm(_candidates(hashes, _MAX_HASH_DISTANCE, 1), signature, lambda one, other, _: agreement_in_frame(one, other))
    confirm(by_keypoints(signature), signature, agreement_by_keypoints)
    if square.any() and not square.all():
        found = by_keypoints(as_square)
        confirm(found[square[found["one"]] != square[found["other"]]], as_square, agreement_by_keypoints)
    return connect(count, ((index, sets[index]) for index in range(count)))


def _candidates(codes: list[np.ndarray], max_distance: int, min_votes: int) -> pd.DataFrame:
    """Pairs of photos with `min_votes` close codes, the likeliest first. Empties `codes`, each (view, code, byte)."""
    photos = np.repeat(np.arange(len(codes), dtype=np.int32), [each.size // 32 for each in codes])
    altered = np.concatenate([np.arange(each.size // 32) >= each.shape[1] for each in codes])
    flat = np.concatenate([each.reshape(-1, 32) for each in codes])
    del codes[:]  # half a gigabyte at 54,000 photos
    one, other, distance = _close_codes(flat, max_distance)
    del flat
    # A code that is close to many, such as one on a leaf's outline, says little about any of them.
    neighbours = np.bincount(np.concatenate([one, other]))
    pairs = pd.DataFrame(
        {
            "one": photos[one],
            "other": photos[other],
            "mirrored": altered[one] != altered[other],
            "closeness": (max_distance + 1 - distance) / (neighbours[one] * neighbours[other]),
        }
    )
    votes = pairs.query("one != other").groupby(["one", "other", "mirrored"])["closeness"].agg(["size", "sum"])
    return votes[votes["size"] >= min_votes].sort_values("sum", ascending=False, kind="stable").reset_index()


def _close_codes(codes: np.ndarray, max_distance: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Most pairs of 256-bit codes that are each other's near neighbours, and their Hamming distances.

    Close codes tend to end up side by side when sorted on a sample of their bytes, so only those are compared.
    """
    words, found = codes.view(np.uint64), []
    for sorting in range(_SORTINGS):
        sample = (sorting * 11 + np.arange(8) * (2 * sorting + 1)) % 32
        order = np.argsort(codes.take(sample, axis=1).view("<u8").ravel())
        distance = np.zeros(len(order[1:]), np.int16)
        for start in range(0, len(order), _BLOCK * 64):
            ranked = words.take(order[start : start + _BLOCK * 64 + 1], axis=0)
            distance[start : start + _BLOCK * 64] = sum(np.bitwise_count(ranked[1:] ^ ranked[:-1]).T.astype(np.int16))
        close = np.flatnonzero(distance <= max_distance)
        # In a large set of similar leaves most codes are close to some other, and keeping all would fill the memory.
        close = close[np.argsort(distance[close], kind="stable")[: max(_PAIRS_ALWAYS_KEPT, len(codes) // _SORTINGS)]]
        one, other = order[close], order[close + 1]
        # One integer a pair, which makes dropping the repeats cheap.
        found.append((np.minimum(one, other) * len(codes) + np.maximum(one, other)) * HASH_BITS + distance[close])
    pairs, distance = np.divmod(pd.unique(np.concatenate(found)), HASH_BITS)
    return *np.divmod(pairs, max(len(codes), 1)), distance


def matches_any(hashes: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Whether each photo has a hash close to one of the upright hashes in `known`. Nothing confirms the match."""
    best = np.zeros(len(hashes))
    for start in range(0, len(hashes), _BLOCK):
        views = hashes[start : start + _BLOCK].astype(np.float32)
        for other in range(0, len(known), _BLOCK):
            products = np.tensordot(views, known[other : other + _BLOCK].astype(np.float32), (2, 1))
            best[start : start + _BLOCK] = np.maximum(best[start : start + _BLOCK], products.max(axis=(1, 2)))
    # For vectors of signs, a dot product is the length less twice the Hamming distance.
    return best >= HASH_BITS - 2 * _MAX_HASH_DISTANCE


def pairs_sharing(keys: Iterable[Hashable]) -> Iterator[Pair]:
    """Links each index to the first with the same key. An empty key links nothing."""
    first: dict[Hashable, int] = {}
    return ((first.setdefault(key, index), index) for index, key in enumerate(keys) if key != "")


def connect(count: int, pairs: Iterable[Pair]) -> np.ndarray:
    """For each of `count` items, the lowest index that a chain of pairs joins it to."""
    sets = DisjointSet(range(count))
    for pair in pairs:
        sets.merge(*pair)
    _, lowest, inverse = np.unique([sets[index] for index in range(count)], return_index=True, return_inverse=True)
    return lowest[inverse]
