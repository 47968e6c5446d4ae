"""A CSV or a workbook as tables of text cells, however a spreadsheet saved it."""

import csv
import io
import warnings
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd

from plant_models.data.headers import is_photo_header, words
from plant_models.data.photo_files import is_photo
from plant_models.errors import PlantModelsError, some

WORKBOOK_SUFFIXES = {".xlsx", ".xlsm"}
OTHER_WORKBOOK_SUFFIXES = {".xls", ".xlsb", ".ods", ".numbers"}
TABLE_SUFFIXES = {".csv", ".tsv", ".txt"} | WORKBOOK_SUFFIXES | OTHER_WORKBOOK_SUFFIXES
# Starts a cell that has no value, and is followed by the reason. That matters only if its column is used.
UNUSABLE = "\ufffc"
_UNCALCULATED = f"{UNUSABLE}holds formulas with no stored result. Open the workbook in a spreadsheet and save it again."
_MOST_TITLE_ROWS = 30

_Rows = list[tuple[int, list[str]]]  # each line's number and cells


@dataclass(frozen=True, eq=False)
class Table:
    """A CSV, or one sheet of a workbook. Every cell is text, and empty where nothing was filled in."""

    file: Path
    cells: pd.DataFrame
    sheet: str = ""

    def __str__(self) -> str:
        return f"{self.file}, sheet {self.sheet!r}" if self.sheet else str(self.file)

    def find(self, wanted: str) -> str | None:
        """The column of that name, in any letter case."""
        return next((name for name in self.cells if name.casefold() == wanted.strip().casefold()), None)

    def column(self, wanted: str) -> str:
        if (name := self.find(wanted)) is None:
            raise PlantModelsError(f"{self} has no column {wanted!r}. Its columns are {some(self.cells, 20)}.")
        return name

    def values(self, column: str) -> pd.Series:
        for cell in self.cells[column].unique():
            if cell.startswith(UNUSABLE):
                raise PlantModelsError(f"{self}: column {column!r} {cell.removeprefix(UNUSABLE)}")
        return self.cells[column]


def read_tables(file: Path, sheet: str | None = None) -> list[Table]:
    """The table in a CSV, or one for each visible sheet of a workbook that holds a table, or for `sheet` alone."""
    if file.suffix.lower() in OTHER_WORKBOOK_SUFFIXES:
        raise PlantModelsError(f'{file} cannot be read. In your spreadsheet, save it as .xlsx or as "CSV UTF-8".')
    if file.suffix.lower() not in WORKBOOK_SUFFIXES:
        return [_table(file, _csv_rows(file))]
    tables, errors = [], []
    for name, rows in _sheet_rows(file, sheet).items():
        try:
            tables.append(_table(file, rows, name))
        except PlantModelsError as error:
            # Notes and summaries need not be tables, but a sheet of photos must be.
            if any(_names_photo(cells) for _, cells in rows):
                raise
            errors.append(error)
    if not tables:
        raise errors[0] if errors else PlantModelsError(f"{file} has no visible sheet. Name one with --sheet.")
    return tables


def _csv_rows(file: Path) -> _Rows:
    try:
        text = file.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise PlantModelsError(f'{file} is not UTF-8 text. In your spreadsheet, save it as "CSV UTF-8".')
    delimiter = max(",;\t|", key=lambda mark: _fit(text, mark))
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        return [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    except csv.Error as error:
        raise PlantModelsError(f"{file}, line {reader.line_num}: {error}. Check its quotation marks.") from None


def _fit(text: str, delimiter: str) -> tuple[int, int, int]:
    """How many of the first rows a delimiter divides, how many of those alike, and into how many cells."""
    rows = islice(csv.reader(io.StringIO(text[:100_000]), delimiter=delimiter, skipinitialspace=True), 200)
    widths = Counter(len(cells) for cells in rows if len(cells) > 1)
    return widths.total(), *max(((count, width) for width, count in widths.items()), default=(0, 0))


def _sheet_rows(file: Path, wanted: str | None) -> dict[str, _Rows]:
    from openpyxl import load_workbook

    try:
        with warnings.catch_warnings(action="ignore"):  # about styles and drop-down lists, which do not matter here
            results, formulas = load_workbook(file, data_only=True), load_workbook(file)
    except zipfile.BadZipFile, zlib.error, KeyError, ValueError, TypeError, SyntaxError, OSError:
        raise PlantModelsError(
            f"{file} is not a workbook, or it is damaged or has a password. Open it and save it again as .xlsx."
        ) from None
    sheets = [
        sheet
        for sheet in results.worksheets
        if (sheet.title.casefold() == wanted.casefold() if wanted else sheet.sheet_state == "visible")
    ]
    if wanted and not sheets:
        raise PlantModelsError(f"{file} has no sheet {wanted!r}. Its sheets are {some(results.sheetnames, 20)}.")
    return {sheet.title: _filled_rows(sheet, formulas[sheet.title]) for sheet in sheets}


def _filled_rows(results: Any, formulas: Any) -> _Rows:
    rows = [[_text(cell, formulas) for cell in cells] for cells in results.iter_rows()]
    for merged in results.merged_cells.ranges:
        for row, column in merged.cells:
            rows[row - 1][column - 1] = rows[merged.min_row - 1][merged.min_col - 1]
    return list(enumerate(rows, 1))


def _text(cell: Any, formulas: Any) -> str:
    value = cell.value
    if value is None:
        # A formula whose stored result is empty text has the type of text.
        uncalculated = cell.data_type == "n" and formulas.cell(cell.row, cell.column).data_type == "f"
        return _UNCALCULATED if uncalculated else ""
    if isinstance(value, datetime):
        return str(value).removesuffix(" 00:00:00")
    text = f"{value:.15g}" if isinstance(value, float) else str(value).strip()
    # The number 7 in the format 000 is shown, and meant, as 007.
    return text.zfill(len(cell.number_format)) if text.isdigit() and set(cell.number_format) == {"0"} else text


def _table(file: Path, rows: _Rows, sheet: str = "") -> Table:
    where = Table(file, pd.DataFrame(), sheet)
    rows = [(line, cells) for line, cells in rows if any(cells)]
    if rows and all(_breadth(cells) == 1 for _, cells in rows) and _names_photo(rows[0][1]):
        rows.insert(0, (0, ["photo" if cell else "" for cell in rows[0][1]]))  # a plain list of names
    rows = rows[_header_index([cells for _, cells in rows[:_MOST_TITLE_ROWS]]) :]
    if len(rows) < 2:
        raise PlantModelsError(f"{where} needs a header such as 'image,label', then a row for each photo.")
    (_, header), *body = rows
    names = [name for name in header if name]
    if _names_photo(names) or len({name.casefold() for name in names}) < len(names):
        raise PlantModelsError(f"{where} needs a header that names each column once; it starts with {some(names)}.")
    width = max(index for index, name in enumerate(header) if name) + 1
    for line, cells in body:
        if any(cells[width:]):
            raise PlantModelsError(
                f"{where}, line {line} has more cells than the header ({some(names)}). Give every column a name, "
                "and quote any text that holds the separator."
            )
    padded = [(cells + [""] * width)[:width] for _, cells in body if cells != header]
    columns = [" ".join(name.split()) or f"Unnamed {place}" for place, name in enumerate(header[:width], 1)]
    cells_by_name = pd.DataFrame(padded, columns=columns, dtype=object)
    kept = [bool(name) or any(row[place] for row in padded) for place, name in enumerate(header[:width])]
    return Table(file, cells_by_name.loc[:, kept], sheet)


def _header_index(rows: list[list[str]]) -> int:
    """Which row is the header, below any title and notes."""
    first_photo = next((index for index, cells in enumerate(rows) if _names_photo(cells)), None)
    above = [index for index, cells in enumerate(rows[:first_photo]) if _breadth(cells) > 1]
    if not above:
        return max((first_photo or 0) - 1, 0)
    likely = [
        index
        for index in above
        if any(not cell.endswith(":") and (is_photo_header(cell) or words(cell) == "id") for cell in rows[index])
    ]
    if first_photo is None and not likely:
        return above[0]
    return max(likely or reversed(above), key=lambda index: _breadth(rows[index]))


def _breadth(cells: Iterable[str]) -> int:
    """A merged title fills many cells, but with one text."""
    return len(set(cells) - {""})


def _names_photo(cells: Iterable[str]) -> bool:
    return any(is_photo(cell.replace("\\", "/").rpartition("/")[2]) for cell in cells)
