"""From what a user names (a folder, a label CSV, a zip or `sample`) to one table of labelled photos."""

import os
import unicodedata
import zipfile
import zlib
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from plant_models.console import log
from plant_models.data.cache import build_once
from plant_models.data.digests import file_digest, file_digests
from plant_models.data.folders import read_folder
from plant_models.data.label_files import read_label_files
from plant_models.errors import PlantModelsError, some
from plant_models.settings import SAMPLE

MAX_UNPACKED_BYTES = 100 * 10**9


@dataclass(frozen=True)
class Source:
    """Labelled photos. `table` has `path` (relative to `root`), `label`, and the user's `group` and `split` or ""."""

    name: str
    location: str
    root: Path
    table: pd.DataFrame


Data = str | Path | Source


def read_source(data: Data, photo_column: str | None = None, label_column: str | None = None) -> Source:
    if isinstance(data, Source):
        return data
    location = SAMPLE if data == SAMPLE else os.path.abspath(os.path.expanduser(data))
    root, path = source_root(location), Path(location)
    if location != SAMPLE and path.suffix.lower() != ".zip" and path.is_file():
        table = read_label_files([path], photo_column, label_column)
    else:
        table = read_folder(root, photo_column, label_column)
    if table.empty:
        raise PlantModelsError(f"{data} gives no photo a label. Fill in its label column.")
    table["path"] = [os.path.relpath(file, root).replace(os.sep, "/") for file in table.pop("file")]
    table["label"] = _one_spelling(table["label"])
    table["group"] = table["group"].map(class_key)
    if 0 < (ungrouped := (table["group"] == "").sum()) < len(table):
        log.warning(f"{ungrouped} photos have no group, so each counts as a group of its own. Fill in merged cells.")
    table = table[["path", "label", "group", "split"]].sort_values("path", ignore_index=True)
    return Source(source_name(data), location, root, table)


def source_name(data: str | Path) -> str:
    """What tables and folders call the data: `leaves` for `leaves/`, `leaves.zip` and `leaves/train.csv`."""
    path = Path(os.path.abspath(data))
    if path.is_file():
        return path.parent.name if path.stem.casefold() in ("train", "labels") else path.stem
    return path.name


def source_root(location: str) -> Path:
    """The folder that a source's photo paths start from. Draws the sample or unpacks a zip if need be."""
    if location == SAMPLE:
        from plant_models.data.sample import sample_folder

        return sample_folder() / "photos"
    path = Path(location)
    if path.is_dir():
        return path
    if not path.exists():
        raise PlantModelsError(f"{path} does not exist. Name a folder of photos, a label CSV, a zip, or 'sample'.")
    if path.suffix.lower() == ".zip":
        (known,) = file_digests(path, ["."])
        return build_once(f"unpacked/{known or file_digest(path)}", lambda folder: unzip(path, folder))
    if path.suffix.lower() not in (".csv", ".tsv", ".txt"):
        raise PlantModelsError(f'{path} is not a folder, a CSV or a zip. Unpack it, or save it as "CSV UTF-8".')
    return path.parent


def unzip(archive: Path, folder: Path) -> None:
    try:
        with zipfile.ZipFile(archive) as members:
            if sum(member.file_size for member in members.infolist()) > MAX_UNPACKED_BYTES:
                raise PlantModelsError(
                    f"{archive} unpacks to over {MAX_UNPACKED_BYTES // 10**9} GB. Unpack it, and name the folder."
                )
            for member in members.infolist():
                member.filename = member.filename.replace("\\", "/")
            folder.mkdir(parents=True, exist_ok=True)
            # `extractall` keeps every member below the folder, and reads no more than the declared sizes.
            members.extractall(folder, members.infolist())
    except (zipfile.BadZipFile, zlib.error, RuntimeError) as error:
        raise PlantModelsError(
            f"{archive} cannot be unpacked ({error}). Unpack it yourself and name the folder."
        ) from None


def class_key(label: str) -> str:
    """Labels with the same key are one class: letter case, letter width and stray spaces do not count."""
    return " ".join(unicodedata.normalize("NFKC", label).casefold().split())


def _one_spelling(labels: pd.Series) -> pd.Series:
    spellings: dict[str, Counter[str]] = defaultdict(Counter)
    for label, count in sorted(Counter(labels).items()):
        spellings[class_key(label)][label] = count
    chosen: dict[str, str] = {}
    for counts in spellings.values():
        name = " ".join(unicodedata.normalize("NFC", counts.most_common(1)[0][0]).split())
        chosen |= dict.fromkeys(counts, name)
        if len(counts) > 1:
            log.warning(f"The labels {some(map(repr, counts))} are read as one class, {name!r}.")
    return labels.map(chosen)
