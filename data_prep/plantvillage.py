"""PlantVillage, and the sets of one crop that are cut from it. The Mendeley and GitHub layouts both work."""

from dataclasses import replace
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Unpack

import pandas as pd

from data_prep.data_set import DataMissing, DataSet, find_inside
from data_prep.downloads import RemoteFile, zips
from plant_models.data.sources import Source, read_source
from plant_models.settings import DataOptions

_ARCHIVE = "https://data.mendeley.com/public-files/datasets/tywbtsjrjv/files/d5652a28-c1d8-4b76-97f3-72fb80f94efc/file_downloaded"
_SHA256 = "ac3432453984d02a86197987e775a5429d0d59e7cc7c35bcf5a8f50349b90ff0"


def read(folder: Path, crop: str = "", **options: Unpack[DataOptions]) -> Source:
    source = read_source(find_inside(folder, "color") or folder, **options)
    table = source.table
    table = table[table["label"].str.startswith(crop) & (table["label"] != "Background_without_leaves")]
    if table.empty:
        raise DataMissing(f"{folder} has no class that starts with {crop!r}. It should hold PlantVillage.")
    leaves = {} if options.get("group_column") else _leaf_numbers(folder)
    # The leaf maps name a photo by what follows the random prefix of its file name.
    keys = [
        (label, PurePosixPath(path).stem.split("___")[-1].casefold())
        for path, label in zip(table["path"], table["label"], strict=True)
    ]
    groups = [leaves.get(key, given) for key, given in zip(keys, table["group"], strict=True)]
    return replace(source, table=table.assign(group=groups).reset_index(drop=True))


def _leaf_numbers(folder: Path) -> dict[tuple[str, str], str]:
    """Which photos show the same leaf. Only the GitHub copy says."""
    maps = find_inside(folder, "filtered_leafmaps")
    return {
        (file.stem, PurePosixPath(name).stem.casefold()): f"{file.stem}/{leaf}"
        for file in (sorted(maps.glob("*.csv")) if maps else [])
        for name, leaf in pd.read_csv(file, dtype=str)[["File Name", "Leaf #"]].dropna().to_numpy()
    }


PLANTVILLAGE = DataSet(
    "plantvillage",
    "Hughes and Salathé, arXiv 1511.08060",
    "CC BY-SA 3.0, as others report it",
    "Mendeley Data (tywbtsjrjv) or github.com/spMohanty/PlantVillage-Dataset",
    photos=54305,
    classes=38,
    download=zips([RemoteFile("plantvillage.zip", _ARCHIVE, _SHA256)]),
    read=read,
    published={"plantxvit": 98.86, "cbam-vgg16": 98.72},
)


def _crop(name: str, crop: str, classes: int) -> DataSet:
    return replace(
        PLANTVILLAGE,
        name=name,
        part_of="plantvillage",
        read=partial(read, crop=crop),
        photos=None,
        classes=classes,
        published={},
    )


DATA_SETS = (
    PLANTVILLAGE,
    _crop("grape", "Grape", 4),
    replace(_crop("maize", "Corn", 4), photos=3852, published={"cbam-vgg16": 95.00}),
    _crop("potato", "Potato", 3),
    _crop("plantvillage-apple", "Apple", 4),
)
