"""The photos to diagnose or measure, named outright or in a table. Every row is kept, with a photo or without."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from plant_models.data.folders import photo_root
from plant_models.data.headers import part_named
from plant_models.data.photo_files import is_photo
from plant_models.data.photo_names import PhotoFinder, photo_column, photo_columns
from plant_models.data.stream import Photo, Photos, find_photos
from plant_models.data.tables import TABLE_SUFFIXES, Table, read_tables
from plant_models.errors import PlantModelsError, some


@dataclass(frozen=True)
class PhotoTable:
    cells: pd.DataFrame  # the user's columns, as text; none where there is no table
    photos: list[Photo]  # each row's, not yet read; it has an error where the row names none

    @property
    def paths(self) -> list[Path]:
        """Each photo once, though a table may name it in several rows."""
        return list(dict.fromkeys(photo.path for photo in self.photos if not photo.error))

    def without(self, files: Iterable[Path]) -> PhotoTable:
        """For photos that were named outright. A table's rows all stay."""
        unwanted = {file.resolve() for file in files} if self.cells.columns.empty else set()
        return PhotoTable(self.cells, [photo for photo in self.photos if photo.path.resolve() not in unwanted])

    def for_rows[T](self, results: Iterable[T], missing: Callable[[Photo], T]) -> list[T]:
        """From a result for each of `paths` to one for each row."""
        found = dict(zip(self.paths, results, strict=True))
        return [missing(photo) if photo.error else found[photo.path] for photo in self.photos]


def listed_photos(photos: Photos, column: str | None = None, sheet: str | None = None) -> PhotoTable:
    """`photos` is photos and folders of them, or a table of their names, perhaps with their folder."""
    named = [Path(name).expanduser() for name in ([photos] if isinstance(photos, str | Path) else photos)]
    # A shell's `leaves/*` may bring a stray table along with the photos.
    if any(map(is_table, named)) and not any(is_photo(path.name) for path in named):
        return read_photo_table(named, column, sheet)
    if column or sheet:
        raise PlantModelsError(
            "--photo-column and --sheet are for a table of photo names. Name one, or leave them out."
        )
    return PhotoTable(pd.DataFrame(), [Photo(path) for path in find_photos(photos)])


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
