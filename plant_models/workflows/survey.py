"""What `predict` and `measure` share: the user's table beside our answers, their summary by group, and the files."""

import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path

import pandas as pd

from plant_models.console import log
from plant_models.data.photo_tables import PhotoTable
from plant_models.errors import PlantModelsError, some
from plant_models.files import write_table
from plant_models.outputs import Outputs

Columns = str | Sequence[str] | None
_FOLDER = "folder"
_BLANK = "(blank)"


class Survey:
    """Made before the slow work, so that a wrong column or an output that would be lost stops the command at once.

    Args:
        by: The columns to group by, as a list or with commas between.
        prefix: Goes before a column of ours whose name the user's table has.
        recognise: Gives the name of a CSV that looks like this command's though it has no record.
    """

    def __init__(
        self,
        listed: PhotoTable,
        by: Columns,
        csv: str | Path | None,
        prefix: str,
        recognise: Callable[[Path], list[str]] = lambda _: [],
    ) -> None:
        self._listed, self._prefix = listed, prefix
        self._groups = _groups(listed, by) if by else pd.DataFrame()
        self._file = file = Path(os.path.abspath(csv)) if csv else None
        if file:
            self._rows_output = Outputs(file.parent, file.name, lambda: recognise(file))
            self._rows_output.check([file.name])
        if file and by:
            self._summary_stem = f"{file.stem}_by_" + re.sub(r"\W+", "-", "_".join(self._groups))[:80]
            # As scores, so that a later command takes the plot for no photo, and the summary for no labels.
            Outputs(file.parent, "scores").check(f"{self._summary_stem}.{kind}" for kind in ("csv", "png", "pdf"))

    def save_rows(self, ours: pd.DataFrame) -> pd.DataFrame:
        """The user's columns and then `ours`, which has a row for each photo."""
        table = self._beside(self._listed.cells, ours)
        if self._file:
            with self._rows_output.writing() as stage:
                write_table(stage / self._file.name, table)
        return table

    def save_summary(
        self, ours: pd.DataFrame, summarise: Callable[[pd.DataFrame], pd.DataFrame], method: str
    ) -> pd.DataFrame:
        """The rows that `summarise` makes of each group's. `method` tells the reader how."""
        from plant_models.reporting.survey import plot_survey

        repeated = pd.concat([self._groups, ours["path"]], axis="columns").duplicated() & (ours["status"] != "error")
        if repeated.any():
            log.warning(f"A photo that a group lists twice is counted once: {some(ours['path'][repeated].unique())}.")
        # Values keep the table's order, since dates as people write them do not sort.
        numbers = [pd.factorize(self._groups[name])[0][~repeated] for name in self._groups]
        parts = [
            summarise(rows).rename(index=lambda _, first=rows.index[0]: first)
            for _, rows in ours[~repeated].groupby(numbers)
        ]
        summary = pd.concat(parts)
        groups, summary = self._groups.loc[summary.index].reset_index(drop=True), summary.reset_index(drop=True)
        table = self._beside(groups, summary)
        table.attrs["errors"] = errors_of(ours)
        log.info(method)
        if self._file:
            with Outputs(self._file.parent, "scores").writing() as stage:
                write_table(stage / f"{self._summary_stem}.csv", table)
                plot_survey(groups, summary, method, stage / f"{self._summary_stem}.png")
            log.info(f"Wrote {self._file}, and beside it {self._summary_stem}.csv, .png and .pdf.")
        return table

    def _beside(self, theirs: pd.DataFrame, ours: pd.DataFrame) -> pd.DataFrame:
        """The user's columns keep their names. Spreadsheets and our own reader take `Label` and `label` for one."""
        if theirs.columns.empty:
            return ours
        taken, renamed = {name.casefold() for name in theirs}, {}
        for name in ours:
            free = name
            while free.casefold() in taken:
                free = renamed[name] = f"{self._prefix}_{free}"
        if renamed:
            log.info(f"The table has its own {some(renamed)}, so the answers are in {some(renamed.values())}.")
        table = pd.concat([theirs, ours.rename(columns=renamed)], axis="columns")
        table.attrs["own_columns"] = list(ours)
        return table


def own_columns(table: pd.DataFrame) -> pd.DataFrame:
    """Our part of what `predict` or `measure` returned, under its usual names."""
    names = table.attrs.get("own_columns", list(table))
    return table.iloc[:, -len(names) :].set_axis(names, axis="columns")


def errors_of(table: pd.DataFrame) -> list[str]:
    """Why photos could not be read, from their rows or from their summary."""
    return table.attrs["errors"] if "errors" in table.attrs else list(table["error"][table["status"] == "error"])


def _groups(listed: PhotoTable, by: str | Sequence[str]) -> pd.DataFrame:
    """Each photo's values in the columns of `by`."""
    columns = {_FOLDER: pd.Series([str(photo.path.parent) for photo in listed.photos], name=_FOLDER)}
    columns |= {name.casefold(): listed.cells[name] for name in listed.cells}
    wanted = ([by] if by.casefold() in columns else by.split(",")) if isinstance(by, str) else by
    keys = list(dict.fromkeys(name.strip().casefold() for name in wanted))
    if unknown := [repr(key) for key in keys if key not in columns]:
        remedy = (
            "Name the survey's table in place of the photos, or use --by folder."
            if listed.cells.columns.empty
            else f"Its columns are {some(listed.cells, 20)}."
        )
        raise PlantModelsError(f"--by needs a table with the column {some(unknown)}. {remedy}")
    groups = pd.concat([columns[key] for key in keys], axis="columns")
    for name, values in groups.items():
        if blank := (values == "").sum():
            log.warning(f"{blank} rows have no {name}. They are grouped as {_BLANK}.")
        distinct = values.drop_duplicates()
        if len(alike := distinct[distinct.str.casefold().duplicated(keep=False)]):
            log.warning(f"These values of {name} differ only in capitals, and are kept apart: {some(alike, 10)}.")
    return groups.replace("", _BLANK)
