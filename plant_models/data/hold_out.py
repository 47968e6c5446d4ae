"""Holding out each site or season in turn. Its values, in sorted order, are the folds."""

import pandas as pd

from plant_models.console import log
from plant_models.data.class_names import fold, is_placeholder
from plant_models.errors import PlantModelsError, some

# The column of a source's table that holds each photo's value, where the user named one.
HOLD_OUT = "hold_out"


def with_values(photos: pd.DataFrame, column: str, data: object) -> pd.DataFrame:
    """The photos that have a value in the user's `column`, with one spelling for each value."""
    if HOLD_OUT not in photos:
        raise PlantModelsError(
            f"--hold-out names the column {column!r}, but no table of labels in {data} has it. Add a column that "
            "gives each photo's site or season, or check the spelling."
        )
    known = photos[~photos[HOLD_OUT].map(is_placeholder).astype(bool)]
    known = known.assign(**{HOLD_OUT: known[HOLD_OUT].groupby(known[HOLD_OUT].map(fold)).transform("min")})
    if len(values_of(known)) < 2:
        raise PlantModelsError(
            f"The column {column!r} of {data} needs at least two different values, so that one can be tested on and "
            "another trained on. Fill it in, or name another column with --hold-out."
        )
    if len(known) < len(photos):
        log.warning(f"{len(photos) - len(known)} photos have no {column!r}. They could be from any, so are left out.")
    return known


def values_of(photos: pd.DataFrame) -> list[str]:
    return sorted(set(photos[HOLD_OUT])) if HOLD_OUT in photos else []


def held_out_split(photos: pd.DataFrame, folds: int, number: int) -> pd.Series:
    """`test` for the photos of one value, nothing for the rest of their groups, and `train` for the others."""
    values = values_of(photos)
    if folds != len(values):
        raise PlantModelsError(
            f"There are {len(values)} values to hold out among the readable photos ({some(values)}), not {folds}. "
            "Use sweep --hold-out, which trains a model for each, and mend any photos that cannot be read."
        )
    tested = photos[HOLD_OUT] == values[number]
    related = photos["group"].isin(photos["group"][tested])
    groups = photos[~related].groupby("label")["group"].nunique()
    if lacking := sorted(set(photos["label"]) - set(groups.index[groups > 1])):
        shared = (related & ~tested & (photos["given_group"] != "")).any()
        raise PlantModelsError(
            f"With {values[number]!r} held out, too few photos of {some(map(repr, lacking))} are left to train and "
            "validate on. Copies of a held-out photo, and the rest of its group, do not count. Add photos of each "
            f"class from elsewhere, or remove the class{', or say --group-column none' if shared else ''}."
        )
    return pd.Series("train", photos.index).mask(related, "").mask(tested, "test")
