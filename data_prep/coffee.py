"""BRACOL: coffee leaves on a white ground, some with lesion masks."""

from dataclasses import replace
from pathlib import Path
from typing import Unpack

from data_prep.data_set import DataSet, find_inside
from plant_models.data.sources import Source, read_source
from plant_models.settings import DataOptions

_STRESS_COLUMN = "predominant_stress"
_STRESSES = {"0": "healthy", "1": "miner", "2": "rust", "3": "phoma", "4": "cercospora"}


def read(folder: Path, **options: Unpack[DataOptions]) -> Source:
    """The repository's own layout, or folders of classes made from it."""
    labels = find_inside(folder, "dataset-full.csv")
    if labels is None:
        return read_source(folder, **options)
    options["photo_column"] = options.get("photo_column") or "id"
    options["label_column"] = options.get("label_column") or _STRESS_COLUMN
    source = read_source(labels, **options)
    if options["label_column"] != _STRESS_COLUMN:
        return source
    table = source.table[source.table["label"].isin(_STRESSES)]
    return replace(source, table=table.assign(label=table["label"].map(_STRESSES)).reset_index(drop=True))


def masks(data: Path) -> Path | None:
    beside = data / "coffee_masks"
    return beside if beside.is_dir() else find_inside(data / "coffee", "annotations")


DATA_SETS = (
    DataSet(
        "coffee",
        "Esgario et al., BRACOL",
        "MIT, from its repository",
        "github.com/esgario/lara2018",
        classes=5,
        read=read,
    ),
)
