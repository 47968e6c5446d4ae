"""Label files: what their rows say about each photo, and how several files or sheets fit together."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pandas as pd

from plant_models.console import log
from plant_models.data.annotations import read_annotations
from plant_models.data.class_names import class_key, is_placeholder
from plant_models.data.headers import part_named
from plant_models.data.hold_out import HOLD_OUT
from plant_models.data.label_columns import label_columns, only_column, read_labels
from plant_models.data.photo_names import PhotoFinder, is_file_name, part_of_folder, photo_column, photo_columns
from plant_models.data.split_columns import NONE, group_column, may_name_groups, read_groups, read_parts, split_columns
from plant_models.data.tables import Table
from plant_models.errors import PlantModelsError, some
from plant_models.settings import DataOptions

COLUMNS = ["file", "label", "group", "split"]
_REMEDIES = {
    "label": "Give each photo one row; for a leaf with two diseases, write both in one cell, as in 'rust+scab'.",
    "group": "Give each photo one group.",
    "split": "Put each photo in one part of the split.",
    HOLD_OUT: "Give each photo one value in the column that is held out.",
}


@dataclass(frozen=True, eq=False)
class LabelTable:
    """A table that names photos. `part` is the part of a split that its file, sheet or folder is named for."""

    table: Table
    finder: PhotoFinder
    options: DataOptions
    part: str = ""

    def __str__(self) -> str:
        return str(self.table)

    @cached_property
    def photo_column(self) -> str:
        return photo_column(self.table, self.finder, self._option("photo_column"))

    @cached_property
    def photos(self) -> pd.Series:
        """Each row's photo, or None."""
        rows = zip(self.table.values(self.photo_column), self._given_parts, strict=True)
        found = [self.finder.find(name, self.table, part or self.part) for name, part in rows]
        return pd.Series(found, self.table.cells.index, object)

    def plain_label_columns(self) -> list[str]:
        """The label columns, unless they are in doubt."""
        wanted = self.options.get("label_column")
        if wanted and self.part in ("val", "test") and not self._has(wanted):
            return []  # an unlabelled part
        return label_columns(self.table, self._taken, wanted)

    def label_columns(self) -> list[str]:
        return self.plain_label_columns() or only_column(self.table, self._taken)

    def unused_columns(self) -> list[str]:
        """The columns that name neither the photo, the group nor the split."""
        return list(self.table.cells.columns.difference(self._taken))

    def labels(self, columns: list[str]) -> pd.Series:
        return read_labels(self.table, columns, "label_column" in self.options)

    def rows(self, columns: list[str]) -> pd.DataFrame:
        """`COLUMNS` for each row that has a photo, with the labels in `columns`, if any."""
        taken = [self.photo_column, *columns, *self._split_columns, *self._picked(HOLD_OUT)]
        group = group_column(self.table, taken, self._option("group_column"))
        rows = pd.DataFrame({"file": self.photos, "label": self.labels(columns) if columns else ""}, dtype=object)
        rows = rows.assign(group=read_groups(self.table, group) if group else "", split=self._given_parts)
        for name in self._picked(HOLD_OUT):
            rows[HOLD_OUT] = self.table.values(name)
        if columns and len(lost := self.table.cells[self.photo_column][self.photos.isna()]):
            log.warning(f"{self}: {len(lost)} rows have no photo and are left out: {some(map(repr, lost))}")
        rows = rows[self.photos.notna()]
        return rows.assign(split=[self._part(*row) for row in zip(rows["file"], rows["split"], strict=True)])

    def _has(self, wanted: str) -> bool:
        first = wanted.split(",")[0].casefold()
        return any(name.casefold().startswith(first) for name in self.table.cells)

    def _option(self, key: str) -> str | None:
        """The column that the user picked. A `test.csv` need not have every column of `train.csv`."""
        wanted = str(self.options.get(key, ""))
        absent = self.part in ("val", "test") and wanted.casefold() != NONE and not self.table.find(wanted)
        return None if absent else wanted

    def _picked(self, *keys: str) -> list[str]:
        return [name for key in keys if (name := self.table.find(str(self.options.get(key, ""))))]

    @cached_property
    def _taken(self) -> list[str]:
        groups = [name for name in self.table.cells if may_name_groups(self.table, name)]
        photos = [name for name, cells in self.table.cells.items() if any(map(is_file_name, cells.head(20)))]
        return [self.photo_column, *photos, *self._split_columns, *groups, *self._picked("group_column", HOLD_OUT)]

    @cached_property
    def _split_columns(self) -> list[str]:
        taken = [self.photo_column, *self._picked("label_column", "group_column", HOLD_OUT)]
        return split_columns(self.table, taken, self._option("split_column"))

    @cached_property
    def _given_parts(self) -> pd.Series:
        return read_parts(self.table, self._split_columns)

    def _part(self, photo: Path, given: str) -> str:
        # A file or folder called `train` often holds all the labelled photos, and a column may divide it further.
        named = (self.part, part_of_folder(photo, self.finder.folder))
        held_out = next((part for part in named if part in ("val", "test")), "")
        if given and held_out and given != held_out and not self._picked("split_column"):
            raise PlantModelsError(
                f"{self}: column {self._split_columns[0]!r} puts {photo.name} in {given}, but the name of its folder "
                f"or table says {held_out}. Say --split-column {self._split_columns[0]!r} to follow the column, or "
                "--split-column none to follow the names."
            )
        return given or held_out


def open_label_file(file: Path, finder: PhotoFinder, options: DataOptions, part: str = "") -> list[LabelTable]:
    """The tables of a file that name photos. It stops if there is none."""
    tables = read_annotations(file, options.get("sheet"))
    wanted = options.get("photo_column", "")
    naming = [table for table in tables if table.find(wanted) or photo_columns(table, finder)]
    if not naming:
        photo_column(max(tables, key=lambda table: len(table.cells)), finder, wanted)
    if unused := [repr(table.sheet) for table in tables if table not in naming]:
        log.info(f"{file}: no photos are named in sheet {some(unused)}, which is not used.")
    return [LabelTable(table, finder, options, part_named(table.sheet) or part) for table in naming]


def read_label_tables(tables: Sequence[LabelTable]) -> pd.DataFrame:
    """`COLUMNS` for each labelled photo. The first table with labels leads; others may only give groups or parts."""
    ordered = sorted(tables, key=lambda table: table.part in ("val", "test"))
    lead = next((table for table in ordered if table.plain_label_columns()), None)
    lead = lead or max(ordered, key=lambda table: (table.part not in ("val", "test"), table.table.cells.shape[1]))
    leading = lead.label_columns()
    if not lead.plain_label_columns():
        log.info(f"{lead}: the labels come from {some(map(repr, leading))}. To change that, use --label-column.")
    columns = {}
    for table in tables:
        same = [name for name in map(table.table.find, leading) if name]
        columns[table] = same if len(same) == len(leading) == 1 else table.plain_label_columns()
        if not columns[table] and len(same) == len(leading):
            columns[table] = same
    _refuse_rival_sheets([table for table in tables if columns[table]])
    rows = {table: table.rows(columns[table]) for table in tables}
    photos = merged(list(rows.values()), some(tables))
    labelled = set(photos["file"])
    for table in tables:
        if not columns[table] and labelled.isdisjoint(rows[table]["file"]):
            log.info(f"{table} is not used, since it has no column of labels like {some(leading)}.")
    if unlabelled := sorted({photo for table in tables for photo in table.finder.photos} - labelled):
        log.info(f"{lead}: {len(unlabelled)} photos have no label and are left out: {some(p.name for p in unlabelled)}")
    return photos


def merged(parts: Sequence[pd.DataFrame], source: str) -> pd.DataFrame:
    """One row for each labelled photo, from all that `parts` say about it."""
    said: dict[str, dict[Path, str]] = {name: {} for name in _REMEDIES if any(name in part for part in parts)}
    for column, values in said.items():
        disputed = []
        saying = [part for part in parts if column in part]
        for photo, value in (row for part in saying for row in zip(part["file"], part[column], strict=True) if row[1]):
            earlier = values.setdefault(photo, value)
            if earlier != value and class_key(earlier) != class_key(value):
                if is_placeholder(earlier):
                    values[photo] = value
                elif not is_placeholder(value):
                    disputed.append(f"{photo.name} ({earlier!r} or {value!r})")
        if disputed:
            raise PlantModelsError(f"{source}: rows disagree about {some(disputed)}. {_REMEDIES[column]}")
    rows = [(photo, *(values.get(photo, "") for values in said.values())) for photo in said["label"]]
    photos = pd.DataFrame(rows, columns=["file", *said], dtype=object)
    return photos.assign(split=photos["split"].replace("", "train")) if photos["split"].any() else photos


def _refuse_rival_sheets(tables: Sequence[LabelTable]) -> None:
    """Sheets add up if each has its own photos and the same columns, as a sheet for each day has."""
    sheets = [table for table in tables if table.table.sheet and not table.part]
    if len(sheets) < 2:
        return
    photos = [set(sheet.photos.dropna()) for sheet in sheets]
    headers = {frozenset(name.casefold() for name in sheet.table.cells) for sheet in sheets}
    names = some((repr(sheet.table.sheet) for sheet in sheets), 20)
    if len(headers) > 1 or len(set().union(*photos)) < sum(map(len, photos)):
        raise PlantModelsError(f"{sheets[0].table.file}: the labels could be in sheet {names}. Pick one with --sheet.")
    log.info(f"{sheets[0].table.file}: the sheets {names} are read together. To read one alone, use --sheet.")
