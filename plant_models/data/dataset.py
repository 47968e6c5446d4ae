"""A source's photos, prepared into the cache, with their copies found and their groups named."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from plant_models.console import log, track
from plant_models.data import copies
from plant_models.data.borders import border_of
from plant_models.data.cache import Store, build_once, key_of
from plant_models.data.digests import file_digests
from plant_models.data.photos import read_photo
from plant_models.data.preparation import STANDARD_SIZE, decoding_size, prepare
from plant_models.data.sources import Source
from plant_models.data.splits import assign_splits
from plant_models.errors import PlantModelsError, UnreadablePhoto
from plant_models.parallel import parallel_map
from plant_models.settings import Preparation, Settings

MAX_UNREADABLE_SHARE = 0.05
# Raise this whenever reading or preparing gives other arrays than before.
_PREPARED_VERSION = 3


@dataclass(frozen=True)
class Dataset:
    """The readable photos of a source. `table` adds `digest` and `copy`, a number that copies share."""

    source: Source
    table: pd.DataFrame
    store: Store
    unreadable: list[str]

    @property
    def classes(self) -> list[str]:
        return sorted(set(self.table["label"]))

    @property
    def fingerprint(self) -> str:
        """Changes with any photo, label, group or part of the split, but not when the data is moved."""
        return key_of(self.table[["path", "digest", "label", "group", "split"]].to_numpy().tolist())

    def hashes(self) -> np.ndarray:
        return _hashes(self.store, self.table["digest"])

    def subset(self, keep: pd.Series | np.ndarray) -> "Dataset":
        return replace(self, table=self.table[keep].reset_index(drop=True))


def prepare_dataset(source: Source, preparation: Preparation, most_unreadable: float = MAX_UNREADABLE_SHARE) -> Dataset:
    """Prepares the photos that the cache lacks. Unreadable ones are listed and left out."""
    store = Store("prepared", _PREPARED_VERSION, preparation)
    table = source.table.assign(digest=file_digests(source.root, list(source.table["path"])))
    missing = table[[digest not in store for digest in table["digest"]]]

    def add(row: tuple[str, str]) -> str:
        path, digest = source.root / row[0], row[1]
        try:
            if digest not in store:
                store[digest] = _prepared_with_hash(path, preparation)
        except UnreadablePhoto as error:
            return str(error)
        return ""

    rows = zip(missing["path"], missing["digest"], strict=True)
    errors = pd.Series(list(track(parallel_map(add, rows), "Preparing photos", len(missing))), missing.index, object)
    errors = errors[errors != ""]
    _report_unreadable(list(errors), len(table), most_unreadable)
    table = table.drop(errors.index).reset_index(drop=True)

    table["copy"] = _copies(store, table["digest"])
    linked = [*copies.pairs_sharing(list(table["copy"])), *copies.pairs_sharing(list(table["group"]))]
    # Named by content, so that renaming or moving files leaves the split as it is.
    table["group"] = table["digest"].str[:12].groupby(copies.connect(len(table), linked)).transform("min")
    return Dataset(source, table, store, list(errors))


def split_dataset(dataset: Dataset, settings: Settings) -> Dataset:
    if len(dataset.classes) < 2:
        raise PlantModelsError(
            f"{dataset.source.location} has one class only, {dataset.classes[0]!r}. Training needs at least two: "
            "name the folder that holds a folder for each class."
        )
    split = assign_splits(dataset.table, settings.split_seed, settings.folds, settings.fold)
    return replace(dataset, table=dataset.table.assign(split=split))


def _prepared_with_hash(path: Path, preparation: Preparation) -> dict[str, np.ndarray]:
    picture = read_photo(path, decoding_size(preparation))
    standard = picture if decoding_size(preparation) == STANDARD_SIZE else read_photo(path, STANDARD_SIZE)
    arrays = prepare(picture, preparation)
    if "nodes" in arrays:
        # Only explanations need a graph's pixels, and they start from the photo.
        del arrays["image"], arrays["regions"]
    return arrays | {"hash": copies.perceptual_hash(standard), "border": border_of(standard)}


def _hashes(store: Store, digests: pd.Series) -> np.ndarray:
    return np.stack([store.read(digest, "hash") for digest in digests])


def _copies(store: Store, digests: pd.Series) -> np.ndarray:
    def search(file: Path) -> None:
        np.save(file, copies.find_copies(list(digests), _hashes(store, digests)))

    return np.load(build_once(f"copies/{key_of(_PREPARED_VERSION, list(digests))}.npy", search))


def _report_unreadable(errors: list[str], total: int, most: float) -> None:
    listing = "".join(f"\n  {error}" for error in errors)
    if len(errors) > most * total or len(errors) == total:
        raise PlantModelsError(
            f"{len(errors)} of {total} photos cannot be read, and training allows {MAX_UNREADABLE_SHARE:.0%}. "
            f"Mend or remove them:{listing}"
        )
    if errors:
        log.warning(f"{len(errors)} photos cannot be read and are left out:{listing}")
