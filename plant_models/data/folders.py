"""Folder layouts: a folder for each class, perhaps inside train, val and test, or photos beside a label CSV."""

from collections import Counter
from pathlib import Path

import pandas as pd

from plant_models.console import log
from plant_models.data.label_files import PART_NAMES, read_label_files
from plant_models.data.photo_files import is_hidden, is_photo, photos_under
from plant_models.errors import PlantModelsError, some

_VIEW_NAMES = {"color", "colour", "grayscale", "segmented", "images", "masks", "annotations"}


def read_folder(folder: Path, photo_column: str | None, label_column: str | None) -> pd.DataFrame:
    """A table of `file`, `label`, `group` and `split`."""
    children = _photo_folders(folder)
    if label_files := _label_files(folder, children):
        return read_label_files(label_files, photo_column, label_column)
    if len(children) == 1 and (_photo_folders(children[0]) or _label_files(children[0], [])):
        return read_folder(children[0], photo_column, label_column)

    if any(child.name.casefold() in PART_NAMES for child in children):
        rows = _split_folders(folder, children)
    else:
        rows = _class_folders(folder, "")
    if not rows:
        raise PlantModelsError(
            f"{folder} holds no labelled photos. Put the photos in a folder for each class, or add a label CSV."
        )
    return pd.DataFrame(rows, columns=["file", "label", "split"], dtype=object).assign(group="")


def _photo_folders(folder: Path) -> list[Path]:
    visible = (child for child in sorted(folder.iterdir()) if not is_hidden(child.name) and child.is_dir())
    return [child for child in visible if any(photos_under(child))]


def _label_files(folder: Path, children: list[Path]) -> list[Path]:
    """The CSVs that label this folder's photos, the main one first; none where the folders are the labels."""
    tables = {
        file.stem.casefold(): file
        for file in sorted(folder.iterdir())
        if file.suffix.lower() in (".csv", ".tsv") and not is_hidden(file.name)
    }
    if "train" in tables:
        return [tables["train"], *(tables[name] for name in tables if PART_NAMES.get(name) in ("val", "test"))]
    if "labels" in tables:
        return [tables["labels"]]
    if len(children) > 1 or any(map(_photo_folders, children)):
        if tables:
            log.info(f"Labels come from the folders in {folder}. To use {some(tables.values())}, name it as the data.")
        return []
    if len(tables) > 1:
        raise PlantModelsError(f"{folder} holds several CSVs. Name the one with the labels: {some(tables.values())}")
    return list(tables.values())


def _split_folders(folder: Path, children: list[Path]) -> list[tuple[Path, str, str]]:
    if strays := [child.name for child in children if child.name.casefold() not in PART_NAMES]:
        raise PlantModelsError(
            f"{folder} mixes parts of a split with other folders ({some(strays)}). Move those out, "
            "or name the folder that holds the classes."
        )
    return [row for child in children for row in _class_folders(child, PART_NAMES[child.name.casefold()])]


def _class_folders(folder: Path, split: str) -> list[tuple[Path, str, str]]:
    children = _photo_folders(folder)
    if split and len(children) == 1 and _photo_folders(children[0]):
        return _class_folders(children[0], split)
    _refuse_views(folder, children)
    if loose := [file.name for file in sorted(folder.iterdir()) if is_photo(file.name)]:
        log.info(f"{folder}: {len(loose)} photos are in no class folder and are left out: {some(loose)}")
    return [(photo, child.name, split) for child in children for photo in photos_under(child)]


def _refuse_views(folder: Path, children: list[Path]) -> None:
    """Stops where the folders are not classes, but versions or collections that each hold the classes."""
    inner = Counter(grandchild.name.casefold() for child in children for grandchild in _photo_folders(child))
    repeated = [name for name, count in inner.items() if count > 1]
    if len(repeated) > 1 or sum(child.name.casefold() in _VIEW_NAMES for child in children) > 1:
        raise PlantModelsError(
            f"The folders in {folder} look like versions of one data set, not like classes. "
            f"Name one of them ({some(children)}), or label the photos in a CSV."
        )
