"""Which columns of a table hold the labels: one column of names, or a column of 0 and 1 for each class."""

from collections.abc import Collection

import pandas as pd

from plant_models.class_roles import healthy_classes, joined
from plant_models.console import log
from plant_models.data.class_names import fold, unpacked
from plant_models.data.headers import is_called
from plant_models.data.tables import Table
from plant_models.errors import PlantModelsError, some

_LABEL = "(labels?|class|category|disease|diagnosis|target|choices?)( name)?"
_NUMBERED_CLASS = "(labels?|class|category|target|choices?|y|grade|severity|score|rating)( .*)?"
# What tools and people record beside the answers.
_BOOKKEEPING = (
    r"unnamed \d+|(annotation |instance |device |submitter )?id|index|uuid|annotator|lead time|notes?|comments?|"
    r"(created|updated|uploaded) (at|by)|(submission )?date|time|timestamp|start|end|today|key|ec5 .*|.* url|"
    r"submitter name|attachments (present|expected)|status|review state|edits|form version|remarks?"
)
_FEW_CLASSES = 10
_MARKS = {"1": 1, "1e0": 1, "true": 1, "yes": 1, "x": 1, "0": 0, "false": 0, "no": 0, "": 0}


def label_columns(table: Table, taken: Collection[str], wanted: str | None = None) -> list[str]:
    """The columns `wanted`, or those that plainly hold the labels; none where that is in doubt.

    `taken` are the columns that name the photo, the group and the split.
    """
    if wanted:
        if choices := _choices(table, wanted):
            return choices
        return [table.column(name) for name in ([wanted] if table.find(wanted) else wanted.split(","))]
    columns = _answers(table, taken)
    named = [name for name in columns if is_called(name, _LABEL) and _filled(table, name)]
    marks = [name for name in columns if _marks(table, name).notna().all()]
    if len(named) == 1 and (choices := _choices(table, named[0])):
        return choices
    if named and not (set(named) <= set(marks) and sum(_filled(table, name) for name in marks) > 1):
        return named if len(named) == 1 else []
    if len(marks) < 2:
        return []
    # Beside other columns, 0/1 columns are classes only if each photo is marked in exactly one.
    one_each = (pd.concat([_marks(table, name) for name in marks], axis=1).sum(axis=1) == 1).all()
    only_marks = marks == columns and not any(is_called(name, _NUMBERED_CLASS) for name in marks)
    return marks if one_each or only_marks else []


def only_column(table: Table, taken: Collection[str]) -> list[str]:
    """The one column that is left to hold the labels. Otherwise it stops and names the choices."""
    columns = [name for name in _answers(table, taken) if _filled(table, name)]
    for name in _answers(table, taken):
        if is_called(name, _LABEL) and name not in columns:
            raise PlantModelsError(f"{table}: column {name!r} is empty. Fill it in, or pick one with --label-column.")
    # Labels repeat; measurements and serial numbers do not.
    if len(columns) == 1 and table.cells[columns[0]].nunique() <= max(len(table.cells) / 2, _FEW_CLASSES):
        return columns
    questions = {name.rpartition("/")[0] for name in columns} - {""}
    if len(questions) == 1 and set(columns) <= {*questions, *(choices := _choices(table, min(questions)))}:
        return choices
    named = [name for name in columns if is_called(name, _LABEL) and _marks(table, name).isna().any()]
    if not named and len(columns) > 1 and all(_marks(table, name).notna().mean() > 0.5 for name in columns):
        _require_marks(table, columns)
    raise PlantModelsError(
        f"{table}: the label could be in {some(named or columns or table.cells, 20)}. Pick one with --label-column. "
        "If each class has a column of 0 and 1, list those, as in --label-column healthy,rust,scab."
    )


def read_labels(table: Table, columns: list[str], picked: bool) -> pd.Series:
    """Each row's label. `picked` says that the user named the columns."""
    if len(columns) == 1:
        (name,) = columns
        cells, marks = table.values(name), _marks(table, name)
        if picked or marks.isna().any() or is_called(name, _NUMBERED_CLASS):
            return cells.map({cell: unpacked(cell) for cell in cells.unique()})
        log.info(f"{table}: the marks in column {name!r} are read as the classes {name!r} and 'not {name}'.")
        unmarked_means_no = not (marks[cells != ""] == 0).any()
        return marks.map({1: name, 0: f"not {name}"}).where((cells != "") | unmarked_means_no, "")
    _require_marks(table, columns)
    questions = {name.rpartition("/")[0] for name in columns}
    classes = [name.rpartition("/")[2] if len(questions) == 1 else name for name in columns]
    rows = zip(*(_marks(table, name) for name in columns), strict=True)
    labels = [joined(name for name, mark in zip(classes, row, strict=True) if mark) for row in rows]
    if any(label and label not in classes for label in labels) and not healthy_classes(classes):
        # Each column then asks whether a disease is there, so a row of noes is an answer. An empty row is none.
        clear = (table.cells[columns] != "").all(axis=1) & (pd.Series(labels, table.cells.index) == "")
        labels = ["healthy" if is_clear else label for label, is_clear in zip(labels, clear, strict=True)]
        if clear.any():
            log.info(f"{table}: the {clear.sum()} rows that say no to every disease are read as 'healthy'.")
    if unmarked := labels.count(""):
        log.warning(f"{table}: {unmarked} rows mark no class. If they are healthy leaves, add a column for them.")
    return pd.Series(labels, table.cells.index, object)


def _answers(table: Table, taken: Collection[str]) -> list[str]:
    columns = [name for name in table.cells if name not in taken]
    answers = [name for name in columns if not (name.startswith("_") or is_called(name, _BOOKKEEPING))]
    return answers or [name for name in columns if is_called(name, "status")]


def _choices(table: Table, question: str) -> list[str]:
    """The 0/1 columns `question/choice` that KoboToolbox and ODK write for a question with several answers."""
    choices = [name for name in table.cells if name.casefold().startswith(f"{question.casefold()}/")]
    return choices if len(choices) > 1 and all(_marks(table, name).notna().all() for name in choices) else []


def _filled(table: Table, column: str) -> bool:
    return bool((table.cells[column] != "").any())


def _marks(table: Table, column: str) -> pd.Series:
    """1 or 0 for each cell, and NaN for one that is no mark."""
    cells = table.cells[column]
    return cells.map({cell: _MARKS.get(fold(cell)) for cell in cells.unique()}).astype(float)


def _require_marks(table: Table, columns: list[str]) -> None:
    for name in columns:
        if len(odd := table.values(name)[_marks(table, name).isna()]):
            raise PlantModelsError(f"{table}: column {name!r} holds {odd.iloc[0]!r}. Use 0 or 1.")
