"""The split of one `train`: earlier runs keep theirs, and each source is split or, if it is small, cut into folds."""

from collections.abc import Sequence

import pandas as pd

from plant_models.data.dataset import Dataset, stratified, with_split
from plant_models.data.seen import seen_by
from plant_models.data.splits import FOLDED, assign_folds, assign_splits, require_each_class
from plant_models.errors import PlantModelsError
from plant_models.runs import Run
from plant_models.settings import Settings

# With fewer distinct photos in the average class, a test part would be too small to mean anything.
SMALL_CLASS = 25
# A source with more of the earlier photos than this is the earlier run's own, and not a new one with a few copies.
_OWN_FOLDER_SHARE = 0.2
# A photo that joins a group goes to the part of it that the model gets most from.
_CLOSEST_FIRST = pd.CategoricalDtype(["train", FOLDED, "val", "test"], ordered=True)


def plan_split(dataset: Dataset, settings: Settings, earlier: Sequence[Run] = ()) -> Dataset:
    """With `split`, and `fold` for photos that are cross-validated. The final model trains on those too."""
    table = stratified(dataset, settings)
    parts = _kept_parts(dataset, earlier)
    is_known = parts != ""
    # Photos that were added to the earlier run's own folder are a new source all the same.
    was_added = ~is_known & (is_known.groupby(table["source"]).transform("mean") > _OWN_FOLDER_SHARE)
    table["source"] = table["source"].mask(was_added, table["source"] + " (new photos)")

    for _, photos in table.groupby("source", sort=False):
        parts = parts.mask(parts == "", _part_of_group(parts, table["group"]))
        if len(free := photos[parts[photos.index] == ""]):
            parts[free.index] = (
                FOLDED
                if _is_small(free, settings)
                else assign_splits(free, settings.split_seed, settings.folds, settings.fold)
            )
    if parts.isin(["train", FOLDED]).all():
        # The earlier run learned from every one of its photos. Models that start afresh can still be tested on them.
        parts[:] = FOLDED
    if not parts.isin(["val", FOLDED]).any() or not parts.isin(["test", FOLDED]).any():
        raise PlantModelsError(
            "The earlier run's validation or test photos are not among these, and there are no new ones to take their "
            "place. Name all the photos of that run, and any new ones."
        )
    require_each_class(table, parts, settings.folds, exempt=set(table["label"][is_known]))
    folds = assign_folds(table[parts == FOLDED], settings.split_seed).reindex(table.index, fill_value=0)
    return with_split(dataset, parts.replace(FOLDED, "train"), source=table["source"], fold=folds)


def _kept_parts(dataset: Dataset, earlier: Sequence[Run]) -> pd.Series:
    """Each photo's part in the earlier runs, or nothing. What any of them learned from is never a test photo."""
    parts = pd.Series("", dataset.table.index, object)
    for run in earlier:
        own = run.photos.drop_duplicates("digest").set_index("digest")["split"]
        parts = parts.mask(parts == "", dataset.table["digest"].map(own).fillna(""))
    for run in earlier:
        with_val = _part_of_group(parts, dataset.table["copy"]) == "val"
        learned = seen_by(run, dataset) & parts.isin(["", "test"])
        parts = parts.mask(learned, "train").mask(learned & with_val, "val")
    return parts


def _part_of_group(parts: pd.Series, groups: pd.Series) -> pd.Series:
    closest = parts.where(parts != "").astype(_CLOSEST_FIRST).groupby(groups).transform("min")
    return closest.astype(object).fillna("")


def _is_small(photos: pd.DataFrame, settings: Settings) -> bool:
    if settings.cross_validation == "off" or settings.folds or photos["split"].isin(["val", "test"]).any():
        return False
    return settings.cross_validation == "on" or photos["copy"].nunique() < SMALL_CLASS * photos["label"].nunique()
