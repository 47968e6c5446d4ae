"""From what a user names (a folder, a label file, a zip or `sample`) to one table of labelled photos."""

import os
import zipfile
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Unpack, cast

import numpy as np
import pandas as pd

from plant_models.console import log
from plant_models.data.annotations import LABEL_FILE_SUFFIXES
from plant_models.data.cache import build_once, key_of
from plant_models.data.class_names import class_key as class_key
from plant_models.data.class_names import classes_of
from plant_models.data.digests import file_digest, file_digests
from plant_models.data.folders import read_folder, read_label_file
from plant_models.data.hold_out import HOLD_OUT, with_values
from plant_models.errors import NoLabelTable, PlantModelsError
from plant_models.settings import SAMPLE, DataOptions

MAX_UNPACKED_BYTES = 100 * 10**9


@dataclass(frozen=True)
class Source:
    """Labelled photos. `table` has `path` (relative to `root`), `label`, and the user's `group` and `split` or ""."""

    name: str
    location: str
    root: Path
    table: pd.DataFrame


Data = str | Path | Source


def read_source(data: Data, **options: Unpack[DataOptions]) -> Source:
    if isinstance(data, Source):
        return data
    options = cast(DataOptions, {name: value for name, value in options.items() if value})
    location = SAMPLE if data == SAMPLE else os.path.abspath(os.path.expanduser(data))
    root, path = source_root(location), Path(location)
    if location != SAMPLE and path.suffix.lower() != ".zip" and path.is_file():
        table = read_label_file(path, options)
    else:
        table = read_folder(root, options)
    table["label"] = classes_of(table["label"], options.get("literal_labels", False))
    table = table[table["label"] != ""].copy()
    if table.empty:
        raise PlantModelsError(f"{data} gives no photo a label. Fill in its label column.")
    table["path"] = [_path_from(root, file) for file in table.pop("file")]
    if 0 < (ungrouped := (table["group"] == "").sum()) < len(table):
        log.warning(f"{ungrouped} photos have no group, so each counts as a group of its own. Fill in merged cells.")
    if "hold_out" in options:
        table = with_values(table, options["hold_out"], data)
    table = table.filter(["path", "label", "group", "split", HOLD_OUT]).sort_values("path", ignore_index=True)
    return Source(source_name(data), location, root, table)


def read_sources(data: Data | Sequence[Data], **options: Unpack[DataOptions]) -> Source:
    """One source or several as one, whose table then has `source`. It lies where the first does."""
    named = [data] if isinstance(data, str | Path | Source) else data
    if len(named) == 1:
        return read_source(named[0], **options)
    first, *_ = sources = [_one_of_several(each, options) for each in named]
    names = [each.name for each in sources]
    if len(set(names)) < len(names):
        names = [f"{name} ({number})" for number, name in enumerate(names, 1)]
    tables = (
        each.table.assign(source=name, path=[_path_from(first.root, each.root / path) for path in each.table["path"]])
        for name, each in zip(names, sources, strict=True)
    )
    table = pd.concat(tables, ignore_index=True)
    if len(twice := table["path"][table["path"].duplicated()]):
        raise PlantModelsError(f"{first.root / twice.iloc[0]} is in two of the sources. Name each photo only once.")
    table["label"] = classes_of(table["label"], options.get("literal_labels", False))
    return Source("+".join(each.name for each in sources), first.location, first.root, table)


def _one_of_several(data: Data, options: DataOptions) -> Source:
    """The options for a table's columns may be meant for another of the sources."""
    try:
        return read_source(data, **options)
    except NoLabelTable:
        others = {name: value for name, value in options.items() if not name.endswith("_column")}
        return read_source(data, **cast(DataOptions, others))


def unlabelled_source(photos: Sequence[Path]) -> Source:
    root = Path(os.path.commonpath([os.path.dirname(os.path.abspath(photo)) for photo in photos]))
    table = pd.DataFrame({"path": sorted(_path_from(root, photo) for photo in photos)})
    return Source(root.name, str(root), root, table.assign(label="", group="", split=""))


def source_weights(sources: pd.Series) -> np.ndarray:
    """A weight for each photo, under which a source counts as the square root of its size. The largest has 1."""
    sizes = sources.map(sources.value_counts()).to_numpy(float)
    return np.sqrt(sizes.max() / sizes)


def _path_from(root: Path, file: Path) -> str:
    """On Windows there is no way from one drive to another."""
    file = Path(os.path.abspath(file))
    return (Path(os.path.relpath(file, root)) if file.drive == root.drive else file).as_posix()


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
        return build_once(f"unpacked/{key_of(known or file_digest(path))}", lambda folder: unzip(path, folder))
    if path.suffix.lower() not in LABEL_FILE_SUFFIXES:
        raise PlantModelsError(f'{path} is not a folder, a label file or a zip. Unpack it, or save it as "CSV UTF-8".')
    return path.parent


def unzip(archive: Path, folder: Path, encoding: str = "utf-8") -> None:
    """`encoding` is that of the names which the zip does not mark as UTF-8. Many tools leave the mark out."""
    try:
        with zipfile.ZipFile(archive, metadata_encoding=encoding) as members:
            if sum(member.file_size for member in members.infolist()) > MAX_UNPACKED_BYTES:
                raise PlantModelsError(
                    f"{archive} unpacks to over {MAX_UNPACKED_BYTES // 10**9} GB. Unpack it, and name the folder."
                )
            for member in members.infolist():
                member.filename = member.filename.replace("\\", "/")
            folder.mkdir(parents=True, exist_ok=True)
            # `extractall` keeps every member below the folder, and reads no more than the declared sizes.
            members.extractall(folder, members.infolist())
    except UnicodeDecodeError:
        raise PlantModelsError(
            f"The names in {archive} are not UTF-8, so they would be garbled. Unpack it on the computer that made it, "
            "and name the folder."
        ) from None
    except (zipfile.BadZipFile, zlib.error, RuntimeError) as error:
        raise PlantModelsError(
            f"{archive} cannot be unpacked ({error}). Unpack it yourself and name the folder."
        ) from None
