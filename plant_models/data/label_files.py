"""Label CSVs: a photo and a label on each row, or a photo and one 0/1 column for each class."""

import csv
import io
import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

import pandas as pd

from plant_models.console import log
from plant_models.data.photo_files import is_photo, photos_under
from plant_models.errors import PlantModelsError, some

PART_NAMES = {
    "train": "train", "training": "train", "val": "val", "valid": "val", "validation": "val",
    "test": "test", "testing": "test",
}  # fmt: skip
_PHOTO_HEADER = re.compile(r"(image|img|photo|picture|file)?[ _-]?(id|name|path|file|filename)?")
_LABEL_HEADERS = {"label", "labels", "class", "class_name", "category", "disease", "diagnosis", "target"}
_MARK_WORDS = {"true": "1", "false": "0", "": "0"}


def read_label_files(files: Sequence[Path], photo_column: str | None, label_column: str | None) -> pd.DataFrame:
    """A table of `file`, `label`, `group` and `split`.

    Further files, such as `test.csv` beside `train.csv`, are parts of a split if they have the first one's columns.
    """
    source = files[0]
    tables = {file: _read_cells(file) for file in files if file == source or _has_columns(file)}
    spelling = {name.casefold(): name for name in tables[source]}
    tables = {
        file: table.rename(columns=lambda name: spelling.get(name.casefold(), name)) for file, table in tables.items()
    }
    if others := [file.name for file, table in tables.items() if set(table) != set(tables[source])]:
        log.warning(f"Not used, since the columns differ from those of {source}: {some(others)}")
    tables = {file: table for file, table in tables.items() if file.name not in others}
    if len(tables) > 1:
        tables = {file: table.assign(split=file.stem) for file, table in tables.items()}
    rows = pd.concat(tables.values(), ignore_index=True)
    finder = _PhotoFinder(source)

    photo = _named(rows, photo_column, source) if photo_column else _photo_column(rows, finder, source)
    others = [name for name in rows if name.casefold() not in (photo.casefold(), "group", "split")]
    labels = rows[_named(rows, label_column, source)] if label_column else _labels(rows[others], source)
    table = pd.DataFrame({"name": rows[photo], "label": labels})
    for optional in ("group", "split"):
        table[optional] = next((rows[name] for name in rows if name.casefold() == optional), "")
    table["split"] = [_part(name, source) for name in table["split"]]
    table["file"] = [finder.find(name) for name in table["name"]]

    if len(lost := table["name"][table["file"].isna()]):
        log.warning(f"{source}: {len(lost)} rows have no photo and are left out: {some(map(repr, lost))}")
    table = table[table["file"].notna() & (table["label"] != "")].drop(columns="name").drop_duplicates()
    if unlabelled := sorted(set(finder.photos) - set(table["file"])):
        log.info(
            f"{source}: {len(unlabelled)} photos have no label and are left out: {some(p.name for p in unlabelled)}"
        )
    if len(twice := table["file"][table["file"].duplicated()]):
        raise PlantModelsError(
            f"{source}: rows disagree about {some(file.name for file in twice)}. Give each photo one row; "
            "for a leaf with two diseases, use a class of its own, such as 'rust+scab'."
        )
    return table.reset_index(drop=True)


def _rows(file: Path) -> list[tuple[int, list[str]]]:
    """Each line number with its cells, from the header on."""
    try:
        text = file.read_text(encoding="utf-8-sig")
        lines = text.splitlines()
        delimiter = max(",;\t", key=lambda mark: sum(mark in line for line in lines))
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
        rows = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    except UnicodeDecodeError:
        raise PlantModelsError(f'{file} is not UTF-8 text. In your spreadsheet, save it as "CSV UTF-8".') from None
    except csv.Error as error:
        raise PlantModelsError(f"{file}, line {reader.line_num}: {error}. Check its quotation marks.") from None
    # A title or a blank line above the header fills at most one cell.
    header = next((index for index, (_, cells) in enumerate(rows) if sum(map(bool, cells)) > 1), len(rows))
    return [(line, cells) for line, cells in rows[header:] if any(cells)]


def _has_columns(file: Path) -> bool:
    return len(_rows(file)) > 1


def _read_cells(file: Path) -> pd.DataFrame:
    rows = _rows(file)
    if len(rows) < 2:
        raise PlantModelsError(f"{file} needs a header such as 'image,label', then a row for each photo.")
    (_, header), *body = rows
    names = [name for name in header if name]
    if any(map(is_photo, names)) or len({name.casefold() for name in names}) < len(names):
        raise PlantModelsError(f"{file} needs a header that names each column once; it starts with {some(names)}.")
    width = max(index for index, name in enumerate(header) if name) + 1
    for line, cells in body:
        if any(cells[width:]):
            raise PlantModelsError(
                f"{file}, line {line} has more cells than the header ({some(names)}). Put the header on the "
                "first line, and quote any text that holds the separator."
            )
    padded = [(cells + [""] * width)[:width] for _, cells in body if cells != header]
    return pd.DataFrame(padded, columns=header[:width], dtype=object)[names]


def _named(rows: pd.DataFrame, wanted: str, source: Path) -> str:
    for name in rows:
        if name.casefold() == wanted.casefold():
            return name
    raise PlantModelsError(f"{source} has no column {wanted!r}. Its columns are {some(rows, 20)}.")


def _photo_column(rows: pd.DataFrame, finder: "_PhotoFinder", source: Path) -> str:
    matching = [name for name in rows if any(map(finder.candidates, rows[name]))]
    if not matching:
        raise PlantModelsError(
            f"{source}: no column ({some(rows, 20)}) names a photo below {source.parent}. "
            "Put the header on the first line, and the CSV beside the photos or their folder."
        )
    likely = [name for name in matching if _PHOTO_HEADER.fullmatch(name.casefold())] or matching
    if len(likely) > 1:
        raise PlantModelsError(f"{source}: the photo could be in {some(likely)}. Pick one with --photo-column.")
    return likely[0]


def _labels(columns: pd.DataFrame, source: Path) -> pd.Series:
    named = [name for name in columns if name.casefold() in _LABEL_HEADERS]
    if len(named) == 1 or columns.shape[1] == 1:
        return columns[(named or list(columns))[0]]
    numbers = columns.map(lambda cell: _MARK_WORDS.get(cell.casefold(), cell.replace(",", "."))).apply(
        pd.to_numeric, errors="coerce"
    )
    is_mark = numbers.isin((0, 1))
    marks = numbers.loc[:, is_mark.all()]
    # Beside other columns, 0/1 columns are classes only if each photo is marked in exactly one.
    if not named and marks.shape[1] > 1 and (marks.shape == columns.shape or (marks.sum(axis=1) == 1).all()):
        if several := int((marks.sum(axis=1) > 1).sum()):
            log.warning(f"{source}: {several} photos have several labels; each combination becomes a class.")
        if unmarked := int((marks.sum(axis=1) == 0).sum()):
            log.warning(f"{source}: {unmarked} rows mark no class. If they are healthy leaves, add a column for them.")
        return pd.Series(["+".join(marks.columns[row]) for row in marks.to_numpy(bool)], columns.index)
    if not named and is_mark.shape[1] > 1 and (is_mark.mean() > 0.5).all():
        name = is_mark.all().idxmin()
        raise PlantModelsError(
            f"{source}: column {name!r} holds {columns[name][~is_mark[name]].iloc[0]!r}. Use 0 or 1."
        )
    raise PlantModelsError(
        f"{source}: the label could be in {some(named or columns, 20) or 'no column'}. Pick one with "
        "--label-column, or fill one column for each class with nothing but 0 and 1."
    )


def _part(name: str, source: Path) -> str:
    if name and name.casefold() not in PART_NAMES:
        raise PlantModelsError(f"{source}: the split column holds {name!r}. Use train, val or test.")
    return PART_NAMES.get(name.casefold(), "")


class _PhotoFinder:
    """Matches a CSV's names to the photos below it, with or without their folders and extensions."""

    def __init__(self, source: Path) -> None:
        self.source = source
        self.photos = list(photos_under(source.parent))
        self.by_stem: dict[str, list[Path]] = defaultdict(list)
        for photo in self.photos:
            self.by_stem[_fold(photo.stem)].append(photo)

    def candidates(self, name: str) -> list[Path]:
        path = PurePosixPath(name.replace("\\", "/"))
        has_suffix = is_photo(path.name)
        if has_suffix and (self.source.parent / path).is_file():
            return [self.source.parent / path]
        found = self.by_stem.get(_fold(path.stem if has_suffix else path.name), [])
        if has_suffix:
            found = [photo for photo in found if _fold(photo.name) == _fold(path.name)] or found
        # Folders in the name must agree as far as both paths go: `rust/1.jpg` is not `scab/1.jpg`.
        return [
            photo
            for photo in found
            if all(
                _fold(wanted) == _fold(actual)
                for wanted, actual in zip(
                    path.parent.parts[::-1], photo.parent.relative_to(self.source.parent).parts[::-1], strict=False
                )
            )
        ]

    def find(self, name: str) -> Path | None:
        found = self.candidates(name)
        if len(found) > 1:
            raise PlantModelsError(f"{self.source}: {name!r} could be {some(found)}. Give its folder and extension.")
        return found[0] if found else None


def _fold(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()
