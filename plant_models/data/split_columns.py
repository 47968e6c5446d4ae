"""Which columns of a table give the user's own groups and split."""

from collections.abc import Collection

import pandas as pd

from plant_models.console import log
from plant_models.data.class_names import fold, is_placeholder
from plant_models.data.headers import is_called, part_named, words
from plant_models.data.tables import Table
from plant_models.errors import PlantModelsError, some

NONE = "none"  # as a column's name in an option: use no column
UNIT = "(group|plant|leaf|tree|vine|bush|pot|plot|specimen|sample|individual|subject|planta|plante|pflanze|hoja|folha)"
_PLACE = "(field|farm|orchard|vineyard|site|block|location|village)"
_ID = "( ?(id|uid|number|no|nr|num|code|tag|name))"
_GROUP = rf"(\w+ )?({UNIT}|{_PLACE}){_ID}|(id|number|no) {UNIT}|{UNIT}|field|parent (key|index)|ec5 branch owner uuid"
_SPLIT = r"(data ?|train (val )?test )?(split|set|subset|partition)( name)?|(k ?|cv )?fold( id)?"
_FLAG = "(is|in|for) (train|training|val|valid|validation|test|testing)( set)?"
_YES, _NO = ("1", "true", "yes"), ("0", "false", "no", "")


def group_column(table: Table, taken: Collection[str], wanted: str | None = None) -> str | None:
    """The column that names photos of one leaf, plant or plot."""
    if wanted:
        return None if wanted.casefold() == NONE else table.column(wanted)
    if (plain := table.find("group")) and plain not in taken:
        return plain
    possible = [name for name in table.cells if name not in taken and may_name_groups(table, name)]
    repeating = [name for name in possible if _repeats(table.cells[name])]
    likely = [name for name in repeating if is_called(name, _GROUP)]
    if len(likely) == 1 and _identifies(table, likely[0]):
        log.info(
            f"{table}: photos with the same {likely[0]!r} are kept together, so that none is tested after "
            "another was trained on. "
            f"To change that, use --group-column with another column, or with {NONE}."
        )
        return likely[0]
    if likely:
        raise PlantModelsError(
            f"{table}: {some(map(repr, likely))} may name photos of one leaf, plant or field, which must not be "
            "divided between training and testing. Pick the column with --group-column, "
            f"or say --group-column {NONE}."
        )
    if repeating:
        log.warning(
            f"{table}: photos with the same {repeating[0]!r} may be both trained and tested on. To test on places "
            f"that the model has not seen, add --group-column {repeating[0]!r}."
        )
    return None


def may_name_groups(table: Table, column: str) -> bool:
    """A column of yes and no called `leaf` is an answer, such as which part is affected."""
    answer = is_called(column, UNIT) and _is_flag(table, column)
    return is_called(column, f"{_GROUP}|{_PLACE}") and not answer


def read_groups(table: Table, column: str) -> pd.Series:
    return table.values(column).map(lambda cell: "" if is_placeholder(cell) else fold(cell))


def split_columns(table: Table, taken: Collection[str], wanted: str | None = None) -> list[str]:
    """The columns that put photos in train, val or test, known by their header or by their cells."""
    if wanted:
        return [] if wanted.casefold() == NONE else [table.column(wanted)]

    def gives_parts(name: str) -> bool:
        filled = [cell for cell in table.cells[name].unique() if not is_placeholder(cell)]
        return bool(_flagged_part(table, name)) or (bool(filled) and all(map(part_named, filled)))

    return [name for name in table.cells if name not in taken and (is_called(name, _SPLIT) or gives_parts(name))]


def read_parts(table: Table, columns: list[str]) -> pd.Series:
    """Each row's part, or nothing."""
    parts = pd.Series("", table.cells.index, object)
    for name in columns:
        given = _parts(table, name)
        if ((parts != given) & (parts != "") & (given != "")).any():
            raise PlantModelsError(f"{table}: the split differs in {some(columns)}. Pick one with --split-column.")
        parts = parts.where(given == "", given)
    # What no flag such as fastai's `is_valid` marks is for training.
    flags = {_flagged_part(table, name) for name in columns} - {""}
    return parts.replace("", "test" if flags == {"train"} else "train") if flags else parts


def _parts(table: Table, column: str) -> pd.Series:
    cells = table.values(column)
    if part := _flagged_part(table, column):
        return cells.map(lambda cell: part if fold(cell) in _YES else "")
    for cell in cells.unique():
        if not part_named(cell) and not is_placeholder(cell):
            raise PlantModelsError(
                f"{table}: column {column!r} looks like a split, but holds {cell!r}. Use train, val or test. To keep "
                f"photos with the same value together, say --group-column {column!r}; to ignore the column, say "
                f"--split-column {NONE}."
            )
    return cells.map(part_named)


def _flagged_part(table: Table, column: str) -> str:
    """The part that a column of yes and no, such as `is_valid` or `test`, is named for."""
    name = words(column)
    # A bare `valid` more often says that a record is sound.
    part = part_named(name.split()[1]) if is_called(name, _FLAG) else "" if name == "valid" else part_named(name)
    return part if part and _is_flag(table, column) else ""


def _is_flag(table: Table, column: str) -> bool:
    return all(fold(cell) in _YES + _NO for cell in table.cells[column].unique())


def _repeats(cells: pd.Series) -> bool:
    """Whether some photos share a value, but not all."""
    filled = cells[cells != ""]
    return 1 < filled.nunique() < len(filled)


def _identifies(table: Table, column: str) -> bool:
    """`plant_id` names individuals, and so does `plant` if it holds numbers. It could also hold the crop."""
    if is_called(column, r"field|.* name|parent .*|ec5 .*"):
        return False
    numbered = all(any(map(str.isdigit, cell)) or is_placeholder(cell) for cell in table.cells[column].unique())
    return numbered or not is_called(column, UNIT)
