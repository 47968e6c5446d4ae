"""A table that names photos to diagnose, such as Kaggle's `test.csv`. Every row is kept, with a photo or without."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from plant_models.data.folders import photo_root
from plant_models.data.headers import part_named
from plant_models.data.photo_names import PhotoFinder, photo_column, photo_columns
from plant_models.data.stream import Photo
from plant_models.data.tables import TABLE_SUFFIXES, Table, read_tables
from plant_models.errors import PlantModelsError, some


@dataclass(frozen=True)
class PhotoTable:
    cells: pd.DataFrame  # the user's columns, as text
    photos: list[Photo]  # each row's, not yet read; it has an error where the row names none


def is_table(path: Path) -> bool:
    return path.suffix.lower() in TABLE_SUFFIXES and not path.is_dir()


def read_photo_table(named: Sequence[Path], column: str | None = None, sheet: str | None = None) -> PhotoTable:
    """`named` is a table and, if its photos are not beside or below it, their folder."""
    file, *others = sorted(named, key=is_table, reverse=True)
    if len(others) > 1 or not all(other.is_dir() for other in others):
        raise PlantModelsError(
            f"{file} is a table, so name it alone or with the one folder that holds its photos, not {some(others)}."
        )
    if not file.is_file():
        raise PlantModelsError(f"{file} does not exist. Name a photo, a folder of photos, or a table of photo names.")
    finder = PhotoFinder(others[0] if others else photo_root(file))
    tables = read_tables(file, sheet)
    naming = [table for table in tables if (table.find(column) if column else photo_columns(table, finder))]
    if len(naming) > 1:
        sheets = some((repr(table.sheet) for table in naming), 20)
        raise PlantModelsError(f"{file}: the photos could be in sheet {sheets}. Pick one with --sheet.")
    table = (naming or tables)[0]
    names = table.values(photo_column(table, finder, column))
    cells = pd.DataFrame({name: table.values(name) for name in table.cells})
    return PhotoTable(cells, [_photo(name, table, finder) for name in names])


def _photo(name: str, table: Table, finder: PhotoFinder) -> Photo:
    if not name:
        return Photo(Path(), error=f"{table}: a row names no photo.")
    try:
        path = finder.find(name, table, part_named(table.sheet) or part_named(table.file.stem))
    except PlantModelsError as error:
        return Photo(Path(), error=str(error))
    return Photo(path) if path else Photo(Path(), error=f"{table}: no photo below {finder.folder} is called {name!r}.")
