"""A source's photos, prepared into the cache, with their near-duplicates found and their groups named."""

from dataclasses import dataclass, field, replace
from functools import cache

import numpy as np
import pandas as pd
from PIL import Image

from plant_models.console import log, track
from plant_models.data.cache import ArrayCache, key_of
from plant_models.data.digests import file_digests
from plant_models.data.groups import describe, description_store, with_groups
from plant_models.data.photos import read_photo
from plant_models.data.preprocessing import STANDARD_SIZE, decoding_size, prepare
from plant_models.data.sources import Source
from plant_models.data.splits import assign_splits, require_each_class
from plant_models.errors import PlantModelsError, UnreadablePhoto
from plant_models.inputs import GRAPH, Preprocessing
from plant_models.parallel import parallel_map
from plant_models.settings import Settings
from plant_models.tasks import Task, task_for

MAX_UNREADABLE_SHARE = 0.05
# Raise this whenever reading or preparing gives other arrays than before.
_PREPARED_VERSION = 3


@dataclass(frozen=True)
class Dataset:
    """The readable photos of a source. `table` adds `digest`, `source`, `fold` and the columns of `with_groups`."""

    source: Source
    table: pd.DataFrame
    preprocessing: Preprocessing
    store: ArrayCache
    unreadable: list[str]
    leaked: list[str] = field(default_factory=list)  # test photos that were left out as copies of training photos

    @property
    def classes(self) -> list[str]:
        return sorted(set(self.table["label"]))

    @property
    def fingerprint(self) -> str:
        """Changes with any photo, label, group or part of the split, but not when the data is moved."""
        return key_of(self.table[["path", "digest", "label", "group", "split"]].to_numpy().tolist())

    def task(self, settings: Settings) -> Task:
        return task_for(settings.task, self.classes, settings.healthy, settings.grades)

    def hashes(self) -> np.ndarray:
        descriptions = description_store()
        return np.stack([descriptions.read(digest, "hash") for digest in self.table["digest"]])

    def subset(self, keep: pd.Series | np.ndarray) -> Dataset:
        return replace(self, table=self.table[keep].reset_index(drop=True))


def prepared_store(preprocessing: Preprocessing) -> ArrayCache:
    return ArrayCache("prepared", _PREPARED_VERSION, preprocessing)


def prepare_dataset(
    source: Source, preprocessing: Preprocessing, most_unreadable: float = MAX_UNREADABLE_SHARE
) -> Dataset:
    """Prepares the photos that the cache lacks. Unreadable ones are listed and left out."""
    store, descriptions = prepared_store(preprocessing), description_store()
    table = source.table.assign(digest=file_digests(source.root, list(source.table["path"])))
    table = table.assign(source=table.get("source", source.name), fold=0)
    missing = table[[digest not in store or digest not in descriptions for digest in table["digest"]]]

    def add(row: tuple[str, str]) -> str:
        path, digest = source.root / row[0], row[1]
        try:
            read = cache(lambda size: read_photo(path, size))
            if digest not in store:
                store[digest] = model_input(read(decoding_size(preprocessing)), preprocessing)
            if digest not in descriptions:
                descriptions[digest] = describe(path, read(STANDARD_SIZE))
        except UnreadablePhoto as error:
            return str(error)
        return ""

    rows = zip(missing["path"], missing["digest"], strict=True)
    errors = pd.Series(list(track(parallel_map(add, rows), "Preparing photos", len(missing))), missing.index, object)
    errors = errors[errors != ""]
    _report_unreadable(list(errors), len(table), most_unreadable)
    table = table.drop(errors.index).reset_index(drop=True)
    return Dataset(source, with_groups(table), preprocessing, store, list(errors))


def split_dataset(dataset: Dataset, settings: Settings) -> Dataset:
    """Into training, validation and test photos, however few there are."""
    table = stratified(dataset, settings)
    split = assign_splits(table, settings.split_seed, settings.folds, settings.fold)
    require_each_class(table, split, settings.folds)
    return with_split(dataset, split)


def stratified(dataset: Dataset, settings: Settings) -> pd.DataFrame:
    """The table, with what a split shares out evenly as its labels."""
    if len(dataset.classes) < 2:
        raise PlantModelsError(
            f"{dataset.source.location} has one class only, {dataset.classes[0]!r}. Training needs at least two: "
            "name the folder that holds a folder for each class."
        )
    return dataset.table.assign(label=dataset.task(settings).strata(dataset.table["label"]))


def with_split(dataset: Dataset, split: pd.Series, **columns: pd.Series) -> Dataset:
    """Without the photos that have no part, and the test photos that are copies of others."""
    table = dataset.table.assign(split=split, **columns)
    # Only a split that the user gave can part near-duplicates.
    leaked = (split == "test") & table["copy"].isin(table["copy"][split.isin(["train", "val"])])
    if leaked.sum() == (split == "test").sum() and not table["fold"].any():
        raise PlantModelsError(
            f"Every test photo in {dataset.source.location} is a copy of a training or validation photo, so nothing "
            "is left to test the model on. Give other test photos, or remove them to have some chosen for you."
        )
    return replace(dataset, table=table, leaked=list(table["path"][leaked])).subset(~leaked & (split != ""))


def model_input(picture: Image.Image, preprocessing: Preprocessing) -> dict[str, np.ndarray]:
    arrays = prepare(picture, preprocessing)
    if preprocessing.kind is GRAPH:
        # Only explanations need a graph's pixels, and they start from the photo.
        del arrays["image"], arrays["regions"]
    return arrays


def _report_unreadable(errors: list[str], total: int, most: float) -> None:
    listing = "".join(f"\n  {error}" for error in errors)
    if len(errors) > most * total or len(errors) == total:
        raise PlantModelsError(
            f"{len(errors)} of {total} photos cannot be read, and training allows {MAX_UNREADABLE_SHARE:.0%}. "
            f"Mend or remove them:{listing}"
        )
    if errors:
        log.warning(f"These photos cannot be read and are left out ({len(errors)}):{listing}")
