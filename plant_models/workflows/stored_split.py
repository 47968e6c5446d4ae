"""Whether photos are the ones that a run was started on, and putting them back on that run's split.

Neither depends on how splits and groups are computed, so a stored run outlives a change in either.
"""

from dataclasses import replace

import pandas as pd

from plant_models.data.cache import key_of
from plant_models.data.dataset import Dataset
from plant_models.data.hold_out import HOLD_OUT
from plant_models.errors import PlantModelsError
from plant_models.runs import Run


def given_fingerprint(dataset: Dataset) -> str:
    """Changes with any photo's path, content or label, and with the groups and parts that the user gave."""
    return key_of(_as_given(dataset).reset_index().to_numpy().tolist())


def has_split(run: Run) -> bool:
    """False where release 0.3 was killed just as it started the run."""
    return all((run.folder / name).exists() for name in ("split.csv", "photos.npz"))


def is_same_data(run: Run, dataset: Dataset) -> bool:
    if "given" in run.data:
        return run.data["given"] == given_fingerprint(dataset)
    # Release 0.3 kept only the split that it made, so what the user gives must agree with that.
    given, stored = _as_given(dataset), _read_split(run)
    if list(given["digest"]) != list(stored["digest"]) or set(given.index) != set(stored.index):
        return False
    stored = stored.loc[given.index]
    # What only the folders say is in the paths, which are the same, though that release may have passed it over.
    in_folder = given.groupby([path.rpartition("/")[0] for path in given.index])
    given = given.assign(**{name: "" for name in ("group", "split") if in_folder[name].nunique().max() == 1})
    grouped = given["group"] != ""
    parts = set() if run.settings.folds else set(given["split"]) & {"val", "test"}
    return (
        list(given["label"]) == list(stored["label"])
        and (stored["group"][grouped].groupby(given["group"][grouped]).nunique() == 1).all()
        and all(((given["split"] == part) == (stored["split"] == part)).all() for part in parts)
    )


def on_split_of(run: Run, dataset: Dataset) -> Dataset:
    """`dataset`, which must be the run's data, with the groups and parts of the run's `split.csv`."""
    stored, paths = _read_split(run), dataset.table["path"].map(_as_written)
    if not set(stored.index) <= set(paths):
        raise _damaged(run)
    table = dataset.table.assign(**{name: paths.map(stored[name]) for name in ("group", "split", "source", "fold")})
    table["fold"] = table["fold"].fillna(0).astype(int)
    # Test photos that were left out as copies are not listed.
    return replace(dataset, table=table).subset(paths.isin(stored.index))


def _as_given(dataset: Dataset) -> pd.DataFrame:
    given = dataset.source.table.filter(["path", "group", "split", HOLD_OUT])
    table = dataset.table[["path", "digest", "label"]].merge(given, on="path").sort_values("path")
    return table.map(_as_written).set_index("path")


def _as_written(text: str) -> str:
    """A file name that is not UTF-8 has escapes in a table."""
    return text.encode(errors="backslashreplace").decode()


def _read_split(run: Run) -> pd.DataFrame:
    table = run.photos
    if table["path"].duplicated().any():
        raise _damaged(run)
    return table.set_index("path")


def _damaged(run: Run) -> PlantModelsError:
    return PlantModelsError(f"{run.folder / 'split.csv'} is damaged. Restore it, or train again with --overwrite.")
