"""From the names in a table's column to photo files."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import unquote

from plant_models.data.class_names import fold, is_placeholder
from plant_models.data.headers import is_photo_header, part_named, words
from plant_models.data.photo_files import is_photo, photos_under
from plant_models.data.tables import Table
from plant_models.errors import PlantModelsError, some

NEARLY_ALL = 0.9
_ADDRESS = re.compile(r"\w{2,}://|/data/(upload|local-files)/")
_ABSOLUTE = re.compile(r"/|\w+:/")
_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}-")  # Label Studio's

_Index = dict[tuple[str, ...], list[Path]]


class NamesNoPhotos(PlantModelsError):
    """A table can be read, but is about something else than the photos at hand."""


class PhotoFinder:
    """Matches names to the photos below a folder: with or without their folders and extensions, or as addresses."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.photos = list(photos_under(folder))
        self._exact: dict[str, Path] = {}
        self._by_path: _Index = defaultdict(list)
        self._by_ending: _Index = defaultdict(list)
        self._by_loose_name: dict[str, list[Path]] = defaultdict(list)
        self._folder_names: set[str] = set()
        self._found: dict[str, list[Path]] = {}
        for photo in self.photos:
            relative = "/".join(photo.parts[len(folder.parts) :])
            self._exact[relative] = photo
            *folders, name = _fold(relative).split("/")
            self._folder_names.update(folders)
            for last in (name, _stem(name)):
                self._by_path[(*folders, last)].append(photo)
                for start in range(len(folders) + 1):
                    self._by_ending[(*folders[start:], last)].append(photo)
            self._by_loose_name[_loose(name)].append(photo)

    def candidates(self, name: str) -> list[Path]:
        """Every photo that the name could mean."""
        if name not in self._found:
            # An address may end in a number that is no photo's.
            self._found[name] = [] if _ADDRESS.match(name) and not is_file_name(name) else self._search(_path_in(name))
        return self._found[name]

    def find(self, name: str, table: Table, part: str = "") -> Path | None:
        """The one photo that a name in `table` means. `part` decides between `train/1.jpg` and `test/1.jpg`."""
        found = self.candidates(name)
        if len(found) > 1 and part:
            found = [photo for photo in found if part_of_folder(photo, self.folder) == part] or found
        if len(found) > 1:
            raise PlantModelsError(f"{table}: {name!r} could be {some(found)}. Give its folder and extension.")
        return found[0] if found else None

    def _search(self, path: str) -> list[Path]:
        if path in self._exact:
            return [self._exact[path]]
        *folders, name = [step for step in _fold(path).split("/") if step not in ("", ".", "..")] or [""]
        if is_photo(name) and os.path.isfile(self.folder / path):
            return [Path(os.path.normpath(self.folder / path))]
        # Folders in the name must agree as far as both paths go: `rust/1.jpg` is not `scab/1.jpg`.
        for last in (name, _stem(name)):
            if found := self._by_ending.get((*folders, last)):
                return found
            for start in range(1, len(folders) + 1):
                if found := self._by_path.get((*folders[start:], last)):
                    return found
        if "/upload/" in path and _UPLOAD_PREFIX.match(name):
            return self.candidates(name) or self.candidates(_UPLOAD_PREFIX.sub("", name))
        if not folders:
            return self._by_loose_name.get(_loose(name), [])
        if not _ABSOLUTE.match(path):
            return []
        # The upper folders of a phone, a server or another computer say nothing about where the photos lie now.
        shared = len(folders)
        while shared and folders[shared - 1] in self._folder_names:
            shared -= 1
        return self.candidates("/".join([*folders[shared:], name]))


def photo_column(table: Table, finder: PhotoFinder, wanted: str | None = None) -> str:
    """The column that names the photos: the one `wanted`, or else one that no other contradicts."""
    if wanted:
        return table.column(wanted)
    matching = photo_columns(table, finder)
    if not matching:
        for name in filter(is_photo_header, table.cells):
            table.values(name)
        raise NamesNoPhotos(
            f"{table}: no column ({some(table.cells, 20)}) names a photo below {finder.folder} in nearly every row. "
            "Put the table beside the photos or their folder. If most photos are absent on purpose, name the column "
            "with --photo-column."
        )
    likely = [name for name in matching if _means_photos(table, name)] or matching
    found = {name: [finder.candidates(cell) for cell in table.cells[name]] for name in likely}
    best = max(likely, key=lambda name: sum(len(photos) == 1 for photos in found[name]))
    rivals = [name for name in likely if any(map(_disagree, found[name], found[best], strict=True))]
    if not _holds_file_names(table.cells[best]) and not is_photo_header(best):
        # Row numbers can match numbered photos by chance, while the real names match none.
        rivals += [name for name in table.cells if name not in likely and _holds_file_names(table.cells[name])]
    if rivals:
        raise PlantModelsError(
            f"{table}: the photo could be in {some([best, *rivals])}, which disagree. Pick one with --photo-column."
        )
    return best


def photo_columns(table: Table, finder: PhotoFinder) -> list[str]:
    """The columns that could name the photos."""

    def names_photos(column: str) -> bool:
        cells = _filled(table.cells[column])
        if _holds_file_names(cells) or is_photo_header(column):
            return any(map(finder.candidates, cells))
        # Bare numbers may be grades or plots, which repeat, or may match a few photos by chance.
        distinct = set(cells)
        matches = sum(bool(finder.candidates(cell)) for cell in distinct)
        return 2 * len(distinct) > len(table.cells) and matches >= NEARLY_ALL * len(distinct)

    return list(filter(names_photos, table.cells))


def is_file_name(cell: str) -> bool:
    """Whether a cell is a photo's file name, path or address."""
    return is_photo(_path_in(cell).rpartition("/")[2])


def part_of_folder(photo: Path, root: Path) -> str:
    """The part of a split that a photo's nearest such folder below `root` is named for, if any."""
    folders = photo.parts[len(root.parts) : -1] if photo.parts[: len(root.parts)] == root.parts else photo.parts[-3:-1]
    return next(filter(None, map(part_named, reversed(folders))), "")


def _means_photos(table: Table, column: str) -> bool:
    """Whether a column is meant to name the photos, and is no age or row number that matches by chance."""
    named = is_photo_header(column) or words(column) in ("id", "name") or _holds_file_names(table.cells[column])
    return named and not re.search("mask|thumb", words(column))


def _disagree(some_photos: list[Path], others: list[Path]) -> bool:
    return len(some_photos) == len(others) == 1 and some_photos != others


def _filled(cells: Iterable[str]) -> list[str]:
    return [cell for cell in dict.fromkeys(cells) if not is_placeholder(cell)]


def _holds_file_names(cells: Iterable[str]) -> bool:
    filled = _filled(cells)
    return 2 * sum(map(is_file_name, filled)) > len(filled)


def _path_in(name: str) -> str:
    """A name as a path with forward slashes. An address may hold the path in its query, as Epicollect's do."""
    if not _ADDRESS.match(name):
        return name.replace("\\", "/")
    path, _, query = name.partition("?")
    values = [unquote(field.partition("=")[2]) for field in query.split("&")]
    path = next((f"/{value}" for value in values if is_photo(os.path.basename(value))), unquote(path))
    return path.replace("\\", "/").removeprefix("file://")


def _fold(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def _stem(name: str) -> str:
    return name.rpartition(".")[0] if is_photo(name) else name


def _loose(name: str) -> str:
    """What is left of a name once a server has dropped its odd characters, or a spreadsheet has made it a number."""
    number = re.fullmatch(r"0*(\d+)", fold(_stem(name)))
    return number[1] if number else re.sub(r"[^\w.-]", "", _stem(name).replace(" ", "_")) or f"/{name}"
