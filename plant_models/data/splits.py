"""Stratified splits that keep each group on one side.

Groups are ordered by a hash of the seed and their name, not by a library's generator, so a seed gives
the same split on every machine and with every version.
"""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

import pandas as pd

from plant_models.errors import PlantModelsError, some

SHARES = {"train": 0.7, "val": 0.1, "test": 0.2}


def deal(labels: Sequence[str], groups: Sequence[str], shares: Mapping[str, float], seed: int) -> list[str]:
    """The part that each photo goes to, so that every class is divided as closely to `shares` as its groups allow."""
    members: dict[str, Counter[str]] = defaultdict(Counter)
    for label, group in zip(labels, groups, strict=True):
        members[group][label] += 1
    order = sorted(members, key=lambda group: hashlib.sha256(f"{seed}/{group}".encode()).digest())
    # Groups that are large for their class go first, while there is room to even them out.
    sizes = Counter(labels)
    order.sort(key=lambda group: -max(20 * count // sizes[label] for label, count in members[group].items()))

    dealt: dict[str, Counter[str]] = {part: Counter() for part in shares}
    part_of = {}
    for group in order:
        counts = members[group]
        # Parts that lack one of the group's classes come first; then the part furthest behind its share.
        part_of[group] = part = min(
            shares,
            key=lambda part: (
                -sum(dealt[part][label] == 0 for label in counts),
                sum(count * (dealt[part][label] + count / 2) / sizes[label] for label, count in sorted(counts.items()))
                / shares[part],
            ),
        )
        dealt[part].update(counts)
    return [part_of[group] for group in groups]


def assign_splits(photos: pd.DataFrame, seed: int, folds: int = 0, fold: int = 0) -> pd.Series:
    """`train`, `val` or `test` for each row of a table with `label`, `group` and `split` columns.

    Parts that the user gave are kept, and the missing ones are cut from their training photos. With `folds`,
    all photos are dealt into that many folds and number `fold` is the test part.
    """
    split = photos["split"].replace("", "train")
    if folds:
        names = deal(list(photos["label"]), list(photos["group"]), {str(k): 1.0 for k in range(folds)}, seed)
        split = pd.Series(["test" if name == str(fold) else "train" for name in names], photos.index)
    shares = {part: share for part, share in SHARES.items() if part == "train" or not (split == part).any()}
    pool = photos[split == "train"]
    split.loc[pool.index] = deal(list(pool["label"]), list(pool["group"]), shares, seed)

    for part in shares:
        if lacking := sorted(set(photos["label"]) - set(photos["label"][split == part])):
            raise PlantModelsError(
                f"Too few photos to split in class {some(map(repr, lacking))}: none is left for the {part} part. "
                f"A class needs at least {len(shares)} photos to divide that are not copies or in one group. "
                "Add photos, or remove the class."
            )
    return split
