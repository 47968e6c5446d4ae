"""Writing files so that they appear whole or not at all, and so that text stays text in a spreadsheet."""

import hashlib
import json
import os
import re
import secrets
import shutil
import threading
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from plant_models.errors import PlantModelsError

# A spreadsheet runs a cell that starts with one of these. The apostrophe is here so that escaping can be undone.
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "'")
_NEGATIVE_NUMBER = re.compile(r"-[0-9]+([.,][0-9]+)?")  # such as a latitude, which is no formula
# These are equally long, so a folder that could be written within Windows' limit on paths can be removed too.
PARTIAL, EARLIER = ".partial-", ".earlier-"


@contextmanager
def atomic(target: Path, short: bool = False) -> Iterator[Path]:
    """A temporary path for a file or folder, which replaces `target` when the block ends without an error.

    A `short` one has 19 characters before the suffix, and does not tell the name of its target.
    """
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_stem(PARTIAL + secrets.token_hex(5)) if short else partial_path(target)
    earlier = partial.with_name(partial.name.replace(PARTIAL, EARLIER, 1))
    # A killed process may have had the same number.
    remove(partial)
    try:
        yield partial
        if partial.is_dir() and target.exists():
            # Moved aside in one step, so that a half-deleted folder never bears the name.
            remove(earlier)
            os.replace(target, earlier)
            os.replace(partial, target)
            remove(earlier)
        else:
            os.replace(partial, target)
    finally:
        remove(partial)


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def remove_files(folder: Path, names: Iterable[str]) -> None:
    """Removes files below `folder`, and the folders below it that this leaves empty."""
    parents: set[Path] = set()
    for name in names:
        (folder / name).unlink(missing_ok=True)
        parents.update(Path(name).parents[:-1])
    for parent in sorted(parents, reverse=True):
        with suppress(OSError):
            (folder / parent).rmdir()


def partial_path(target: Path) -> Path:
    """Where this thread writes `target` until it is whole."""
    return target.with_name(f"{PARTIAL}{os.getpid()}-{threading.get_native_id()}-{target.name}")


def final_name(name: str) -> str:
    """The name that a partial file will get. Any other name is returned as it is."""
    return re.sub(rf"^{re.escape(PARTIAL)}\d+-\d+-", "", name)


def partial_files(folder: Path, names: Iterable[str]) -> list[Path]:
    """What any writer, living or killed, has written of these files in `folder`."""
    wanted = set(names)
    return [path for path in folder.glob(f"{PARTIAL}*") if final_name(path.name) in wanted]


def files_under(folder: Path) -> list[str]:
    """Every file below `folder`, relative to it. Links to folders are not followed."""
    return [Path(parent, name).relative_to(folder).as_posix() for parent, _, names in os.walk(folder) for name in names]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def write_text(path: Path, text: str) -> None:
    with atomic(path) as partial:
        partial.write_text(text, encoding="utf-8", errors="backslashreplace", newline="")


def write_json(path: Path, content: Any) -> None:
    write_text(path, json.dumps(content, indent=2) + "\n")


def write_arrays(path: Path, arrays: dict[str, Any]) -> None:
    with atomic(path) as partial:
        np.savez_compressed(partial, **arrays)


def read_arrays(path: Path) -> dict[str, np.ndarray]:
    try:
        with np.load(path, allow_pickle=False) as saved:
            return dict(saved)
    except ValueError, EOFError, zipfile.BadZipFile, zlib.error:
        raise _damaged(path) from None


def write_table(path: Path, table: pd.DataFrame) -> None:
    """Writes a CSV. Text that a spreadsheet would run gets a leading apostrophe."""
    escaped, header = table.copy(), [_escape(name) for name in table]
    for name in table.select_dtypes(exclude="number"):
        escaped[name] = table[name].map(_escape)
    write_text(path, escaped.to_csv(index=False, header=header, float_format="%.7g", lineterminator="\n"))


def read_table(path: Path) -> pd.DataFrame:
    """Reads a CSV that `write_table` wrote. Names such as `007` and `NA` stay text."""
    names = ("path", "label", "predicted", "group", "split", "class", "explained", "file", "source", "suggested")
    try:
        table = pd.read_csv(path, dtype=dict.fromkeys(names, str), keep_default_na=False, na_values=[""])
    except ValueError:
        raise _damaged(path) from None
    return table.assign(**{name: table[name].fillna("").str.removeprefix("'") for name in names if name in table})


def _damaged(path: Path) -> PlantModelsError:
    return PlantModelsError(f"{path} is damaged. Restore it, or make it again.")


def _escape(cell: object) -> object:
    runs = isinstance(cell, str) and cell.startswith(_FORMULA_STARTS) and not _NEGATIVE_NUMBER.fullmatch(cell)
    return f"'{cell}" if runs else cell
