"""Where a folder's labels come from: the label files that lie with its photos, or the names of its folders."""

import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path

import pandas as pd

from plant_models.console import log
from plant_models.data.annotations import ANNOTATION_SUFFIXES, LABEL_FILE_SUFFIXES
from plant_models.data.class_folders import are_diagnoses, photo_folders, read_class_folders
from plant_models.data.class_names import class_key
from plant_models.data.headers import part_named, words
from plant_models.data.label_files import LabelTable, merged, open_label_file, read_label_tables
from plant_models.data.photo_files import GUESSES_NOTE, is_hidden, photos_under
from plant_models.data.photo_names import NamesNoPhotos, PhotoFinder
from plant_models.data.split_columns import NONE
from plant_models.errors import NoLabelTable, PlantModelsError, some
from plant_models.outputs import own_files
from plant_models.settings import DataOptions

_TABLE_FOLDERS = {"annotations", "labels", "metadata", "meta", "splits", "csv"}
_GRADE = r"(class|grade|level|score|severity|stage)? ?\d\d?"
_MOST_ANNOTATION_FILES = 20  # more are a file for each photo


def read_folder(folder: Path, options: DataOptions) -> pd.DataFrame:
    """A table of `file`, `label`, `group` and `split`."""
    children = photo_folders(folder)
    if (folder / GUESSES_NOTE).exists() or not children and any(folder.glob(f"*/{GUESSES_NOTE}")):
        raise PlantModelsError(
            f"{folder} holds only a model's guesses, which are not labels. Move each photo that you have checked into "
            "the folder of its class under 'checked', and name that folder."
        )
    wrapped = len(children) == 1 and bool(photo_folders(children[0]))
    files = _label_files([folder, *([] if wrapped else children), *_table_folders(folder)])
    tables, unusable = _open(files, folder, options)
    if not tables and wrapped and (_label_files(children) or not unusable):
        _name_unused(unusable.values())
        return read_folder(children[0], options)

    tables = _without_rivals(folder, tables)
    forced = "class_folders" in options
    try:
        by_folder, notes = read_class_folders(folder, options)
    except PlantModelsError:
        if not tables and not forced and (len(children) < 2 or any(map(_is_table, unusable))):
            _require_none_needed(unusable, set(), options)
        if not tables or forced:
            _name_unused(unusable.values())
            raise
        by_folder, notes = None, []
    if by_folder is not None and not forced and not any(map(_has_labels, tables)):
        _require_none_needed(unusable, set(by_folder["label"]), options)
    _name_unused(unusable.values())
    if by_folder is None or (tables and not forced and _tables_give_labels(folder, tables, by_folder, options)):
        return read_label_tables(tables)

    if tables:
        log.warning(
            f"Labels come from the folders in {folder}, and only groups and parts of a split from {some(tables)}. "
            "To take the labels from a table, name it as the data, or pick its column with --label-column."
        )
    else:
        _refuse_column_options(folder, options)
    for note in notes:
        log.info(note)
    return _with_groups_and_parts(by_folder, tables)


def read_label_file(file: Path, options: DataOptions) -> pd.DataFrame:
    """The same table from the one file that the user named."""
    if others := [other.name for other in _label_files([file.parent]) if other != file and _is_table(other)]:
        log.info(f"Only {file.name} is read, not {some(others)}. To use a split in several files, name their folder.")
    tables = open_label_file(file, PhotoFinder(photo_root(file)), options)
    if "label_column" not in options and any(map(_holds_predictions, tables)):
        raise PlantModelsError(
            f"{file} holds a model's guesses, which are not labels. If you have checked them all, or the table has "
            "labels of your own, name that column with --label-column."
        )
    return read_label_tables(tables)


def photo_root(file: Path) -> Path:
    """The folder below which a label file's photos lie."""
    apart = file.parent.name.casefold() in _TABLE_FOLDERS and not any(photos_under(file.parent))
    return file.parent.parent if apart else file.parent


def _table_folders(folder: Path) -> list[Path]:
    return [child for child in sorted(folder.iterdir()) if child.name.casefold() in _TABLE_FOLDERS and child.is_dir()]


def _label_files(folders: list[Path]) -> list[Path]:
    """The files in these folders that could hold labels."""
    found = []
    for place in dict.fromkeys(folders):
        ours = own_files(place)
        files = [
            file
            for file in sorted(place.iterdir())
            if file.suffix.lower() in LABEL_FILE_SUFFIXES
            # Excel keeps a file named ~$... beside an open workbook.
            and not (is_hidden(file.name) or file.name.startswith("~$"))
            and (file.suffix.lower() != ".txt" or part_named(file.stem) or _leads(file))
            and file.is_file()
            and file.name not in ours
        ]
        annotations = [file for file in files if file.suffix.lower() in ANNOTATION_SUFFIXES]
        if len(annotations) > _MOST_ANNOTATION_FILES:
            log.warning(f"{place}: files for single photos, such as {annotations[0].name}, are not read.")
            files = [file for file in files if file.suffix.lower() not in ANNOTATION_SUFFIXES]
        found += files
    return found


def _is_table(file: Path) -> bool:
    return file.suffix.lower() not in ANNOTATION_SUFFIXES


def _leads(file: Path) -> bool:
    """Whether a file's name says that it holds the labels."""
    named = words(file.stem) == "labels" or part_named(file.stem) == "train" or file.stem == "_classes"
    return named and file.suffix.lower() != ".txt"


def _open(files: list[Path], root: Path, options: DataOptions) -> tuple[list[LabelTable], dict[Path, PlantModelsError]]:
    """The tables that name photos, and why each other file is of no use."""
    finder = cache(PhotoFinder)
    tables: list[LabelTable] = []
    unusable = {}
    for file in files:
        part = part_named(file.stem) or (part_named(file.parent.name) if file.parent != root else "")
        try:
            opened = open_label_file(file, finder(photo_root(file)), options, part)
            if "submission" in words(file.stem) or any(map(_holds_predictions, opened)):
                log.info(f"{file} is not used, since it holds predictions and not labels.")
            else:
                tables += [table for table in opened if table.photos.notna().any()]
        except PlantModelsError as error:
            # Going on without a part of the user's split would score other photos than they meant.
            if part and file.suffix.lower() != ".txt" and not isinstance(error, NamesNoPhotos):
                raise
            unusable[file] = error
    return tables, unusable


def _holds_predictions(table: LabelTable) -> bool:
    return "confidence" in table.table.cells and any(name.startswith("p_") for name in table.table.cells)


def _require_none_needed(unusable: dict[Path, PlantModelsError], folder_labels: set[str], options: DataOptions) -> None:
    """Stops at a file that cannot be used, where it seems to hold the labels and the folders do not."""
    no_classes = len(folder_labels) < 2 or _are_batches(folder_labels) or "label_column" in options
    for file in sorted(unusable, key=_leads, reverse=True):
        if _leads(file) and _is_table(file) or no_classes and (_is_table(file) or len(folder_labels) < 2):
            remedy = " If the folders are the classes, add --class-folders outer." if len(folder_labels) > 1 else ""
            raise PlantModelsError(f"{unusable[file]}{remedy}")


def _are_batches(names: set[str]) -> bool:
    """Folders for days and uploads are numbered, and are not classes."""
    numbered = all(re.search(r"\d", name) and not re.fullmatch(_GRADE, class_key(name)) for name in names)
    return numbered and not are_diagnoses(names)


def _name_unused(errors: Iterable[PlantModelsError]) -> None:
    for error in errors:
        log.warning(f"Not used: {error}")


def _without_rivals(folder: Path, tables: list[LabelTable]) -> list[LabelTable]:
    """Of several files with labels in one place, `train` comes first, then `labels`. Otherwise the user must pick."""
    rivals = [table for table in tables if table.part not in ("val", "test") and _has_labels(table)]
    unused = set()
    for place in {table.table.file.parent for table in rivals}:
        files = sorted({table.table.file for table in rivals if table.table.file.parent == place})
        best = [file for file in files if part_named(file.stem)] or list(filter(_leads, files)) or files
        if len(best) > 1:
            raise PlantModelsError(f"{folder} holds several label files. Name the one to use as the data: {some(best)}")
        unused |= set(files) - set(best)
    if unused:
        log.warning(f"Not used, since another file gives the labels: {some(sorted(unused))}. To use one, name it.")
    return [table for table in tables if table.table.file not in unused]


def _has_labels(table: LabelTable) -> bool:
    try:
        return bool(table.label_columns() if _leads(table.table.file) else table.plain_label_columns())
    except PlantModelsError:
        return False  # said later, if the table is needed


def _tables_give_labels(folder: Path, tables: list[LabelTable], by_folder: pd.DataFrame, options: DataOptions) -> bool:
    """Decides between the tables and folders that could be classes too."""
    names = set(by_folder["label"])
    if "label_column" in options or len(names) < 2:
        return True
    labelled = [table for table in tables if _has_labels(table)]
    if not labelled:
        return any(
            _leads(table.table.file)
            or _are_batches(names)
            or (are_diagnoses(table.table.cells[column]) and not are_diagnoses(names))
            for table in tables
            for column in table.unused_columns()
        )
    if any(_leads(table.table.file) for table in labelled):
        return True
    filed = dict(zip(by_folder["file"], by_folder["label"].map(class_key), strict=True))
    written = [
        (photo, class_key(label))
        for table in labelled
        for photo, label in zip(table.photos, table.labels(table.label_columns()), strict=True)
        if photo and label
    ]
    differing = [photo.name for photo, label in written if filed.get(photo) != label]
    if differing and (are_diagnoses(names) or len(differing) < len(written)):
        raise PlantModelsError(
            f"{some(labelled)} and the folders in {folder} give different labels to {some(differing)}. "
            "To follow the table, name it as the data. To follow the folders, add --class-folders outer."
        )
    return bool(differing)


def _with_groups_and_parts(by_folder: pd.DataFrame, tables: list[LabelTable]) -> pd.DataFrame:
    if not tables:
        return by_folder
    rows = [table.rows([]) for table in tables]
    # A table may divide the `train` folder further, and its groups replace those of the folders.
    by_folder = by_folder.assign(split=by_folder["split"].replace("train", ""))
    if any(part["group"].any() for part in rows):
        by_folder = by_folder.assign(group="")
    return merged([by_folder, *rows], some(tables))


def _refuse_column_options(folder: Path, options: DataOptions) -> None:
    for key, value in options.items():
        if key.endswith("_column") and str(value).casefold() != NONE:
            raise NoLabelTable(
                f"--{key.replace('_', '-')} picks a column, but no table in {folder} names its photos. "
                "Put the table beside the photos, or leave the option out."
            )
