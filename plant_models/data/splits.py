"""Stratified group splits that stay put as a data set grows.

A hash gives each group a place between 0 and 1, and each split owns a stretch of that line, so other photos have no
say in where a group goes. Only where chance leaves a class far from its shares do the nearest groups cross over.
Exact shares cannot be had as well: every new test photo would then push an old one out.
"""

import hashlib
from collections.abc import Collection, Mapping, Sequence

import numpy as np
import pandas as pd

from plant_models.data.hold_out import HOLD_OUT, held_out_split
from plant_models.errors import PlantModelsError, some

SHARES = {"train": 0.7, "val": 0.1, "test": 0.2}
SPLIT_WORDS = {"train": "training", "val": "validation", "test": "testing"}
FOLDED = "folds"  # in place of a split, for photos that are cross-validated
_FOLDS, FEWEST_GROUPS = 5, 3
# A class's count in a split may stray by this many standard deviations, and by at most this much of its share.
_DEVIATIONS = 2.0
_MAX_STRAY = 0.5
_MAX_EXCHANGED = 100


def stratified_group_split(
    labels: Sequence[str], groups: Sequence[str], shares: Mapping[str, float], seed: int
) -> list[str]:
    """The split that each photo goes to. Every class is in every split, as far as its groups allow."""
    names, group_of = np.unique(groups, return_inverse=True)
    classes, class_of = np.unique(labels, return_inverse=True)
    counts = np.zeros((len(names), len(classes)))
    np.add.at(counts, (group_of, class_of), 1)

    # Training lies in the middle, so that making up for a lack of validation photos leaves the test photos alone.
    splits = sorted(shares, key=lambda split: split != "test")
    widths = np.array([shares[split] for split in splits]) / sum(shares.values())
    digests = (hashlib.sha256(f"{seed}/{','.join(splits)}/{name}".encode()).digest() for name in names)
    places = np.array([int.from_bytes(digest[:6]) / 2**48 for digest in digests])
    # How far each group is from each split's stretch; negative inside it.
    distances = np.abs(places[:, None] - (widths.cumsum() - widths / 2)) - widths / 2
    return [splits[index] for index in _rebalanced(counts, widths, distances)[group_of]]


def _rebalanced(counts: np.ndarray, shares: np.ndarray, distances: np.ndarray) -> np.ndarray:
    """Each group's split: the nearest, but for the shortest moves that bring the classes within bounds."""
    sizes, shares = counts.sum(axis=0), shares[:, None]
    expected = shares * sizes
    deviation = np.sqrt(shares * (1 - shares) * (counts**2).sum(axis=0))
    slack = np.minimum(_DEVIATIONS * deviation, _MAX_STRAY * expected)
    low, high = np.floor(expected - slack + 0.5), np.ceil(expected + slack)

    def fault(held: np.ndarray, split: np.ndarray) -> np.ndarray:
        # Lacking a class outweighs any imbalance. Squares let a large excess be traded for a small one.
        stray = (held - held.clip(low[split], high[split])) / sizes
        return (stray**2 / shares[split] + 1e4 * (held == 0)).sum(axis=-1)

    def helps(moved: np.ndarray, origin: np.ndarray, target: np.ndarray) -> np.ndarray:
        after = fault(held[origin] - moved, origin) + fault(held[target] + moved, target)
        return (after < now[origin] + now[target] - 1e-10) & (origin != target)

    chosen, every = distances.argmin(axis=1), np.arange(len(shares))
    held = np.stack([counts[chosen == split].sum(axis=0) for split in every])
    while (wrong := ((held < low.clip(1)) | (held > high)).any(axis=0)).any():
        now, movable = fault(held, every), np.flatnonzero(counts[:, wrong].any(axis=1))
        rows, targets = np.nonzero(helps(counts[movable, None], chosen[movable, None], every))
        if len(rows):
            best = distances[movable[rows], targets].argmin()
            moves = {movable[rows[best]]: targets[best]}
        else:
            # With few groups of unequal size, only an exchange may help.
            large = movable[np.argsort(-counts[movable].sum(axis=1), kind="stable")[:_MAX_EXCHANGED]]
            one, other = large[
                np.argwhere(helps(counts[large, None] - counts[large], chosen[large, None], chosen[large])).T
            ]
            if not len(one):
                break
            best = (distances[one, chosen[other]] + distances[other, chosen[one]]).argmin()
            moves = {one[best]: chosen[other[best]], other[best]: chosen[one[best]]}
        for group, target in moves.items():
            held[chosen[group]] -= counts[group]
            held[target] += counts[group]
            chosen[group] = target
    return chosen


def assign_splits(photos: pd.DataFrame, seed: int, folds: int = 0, fold: int = 0) -> pd.Series:
    """`train`, `val` or `test` for each row of a table with `label`, `anchor` and `split` columns.

    Splits that the user gave are kept, and the missing ones are cut from their training photos. With `folds`,
    all photos are divided into that many folds and number `fold` is the test split. Where the table has values to
    hold out, those are the folds, and a photo that would leak into the test split gets no split.
    """

    def divide(rows: pd.DataFrame, shares: Mapping[str, float]) -> list[str]:
        return stratified_group_split(list(rows["label"]), list(rows["anchor"]), shares, seed) if len(rows) else []

    split = photos["split"].replace("", "train")
    if HOLD_OUT in photos:
        split = held_out_split(photos, folds, fold)
    elif folds:
        names = divide(photos, {str(k): 1.0 for k in range(folds)})
        split = pd.Series(["test" if name == str(fold) else "train" for name in names], photos.index)
    shares = {name: share for name, share in SHARES.items() if name == "train" or not (split == name).any()}
    pool = photos[split == "train"]
    split.loc[pool.index] = divide(pool, shares)
    return split


def assign_folds(photos: pd.DataFrame, seed: int) -> pd.Series:
    """A fold from 1 for each row, with each source's classes spread evenly over them."""
    if photos.empty:
        return pd.Series(dtype=int)
    shares = {str(fold): 1.0 for fold in range(1, _FOLDS + 1)}
    strata = list(photos["source"] + "/" + photos["label"])
    return pd.Series(stratified_group_split(strata, list(photos["anchor"]), shares, seed), photos.index).astype(int)


def require_each_class(photos: pd.DataFrame, split: pd.Series, folds: int = 0, exempt: Collection[str] = ()) -> None:
    """In each part that neither the user nor `folds` gave. Classes that an earlier run knew are `exempt`."""
    groups = photos[split == FOLDED].groupby("label")["group"].nunique()
    classes = set(photos["label"]) - set(exempt) - set(groups.index[groups >= FEWEST_GROUPS])
    given = {"test"} if folds else set(photos["split"]) - {"train"}
    for name in (name for name in reversed(SHARES) if name not in given):
        if lacking := sorted(classes - set(photos["label"][split == name])):
            raise PlantModelsError(
                f"There are too few photos of {some(map(repr, lacking))} to set any aside for {SPLIT_WORDS[name]}. "
                f"Each class needs at least {FEWEST_GROUPS} separate photos, and copies of one photo, a burst or the "
                "photos of one group count as one. Add photos, or remove the class."
            )
