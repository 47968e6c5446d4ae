"""The photos on the audit's page: which of a set are shown, and how each relates to those before it."""

from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd

from plant_models.reporting.overlays import thumbnail

_SHOWN_SETS = 40
_SHOWN_IN_A_SET = 6


def pictured(root: Path, photos: pd.DataFrame) -> list[dict[Any, Any]]:
    return [row | {"picture": thumbnail(root / row["path"])} for row in photos.to_dict("records")]


def pictured_sets(root: Path, photos: pd.DataFrame, key: str) -> dict[str, Any]:
    """The `count` of sets that share a `key`, and the first `sets`, each with its `size` and some of its `photos`."""
    sets = photos.groupby(key)
    shown = [
        {"size": len(rows), "photos": pictured(root, _with_relations(_one_of_each_kind(rows)))}
        for _, rows in islice(sets, _SHOWN_SETS)
    ]
    return {"count": sets.ngroups, "sets": shown}


def _one_of_each_kind(rows: pd.DataFrame) -> pd.DataFrame:
    """The photo with the other label, or on the other side of the split, is the point of its set: it is never cut."""
    turn = rows.groupby(["label", "split"]).cumcount().sort_values(kind="stable")
    return rows.loc[turn.index].head(max(_SHOWN_IN_A_SET, (turn == 0).sum()))


def _with_relations(rows: pd.DataFrame) -> pd.DataFrame:
    """Adds each photo's `number`, and the numbers of the first with the `same_file` and with the `same_picture`."""
    rows = rows.assign(number=range(1, len(rows) + 1))
    return rows.assign(
        same_file=rows.groupby("digest")["number"].transform("first"),
        same_picture=rows.groupby("copy")["number"].transform("first"),
    )
