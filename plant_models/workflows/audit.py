"""`audit`: what is wrong with a set of labelled photos, before any training."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Unpack

import pandas as pd
from PIL import Image

from plant_models.data.dataset import Dataset, prepare_dataset
from plant_models.data.findings import Findings, examine
from plant_models.data.photos import read_photo
from plant_models.data.preprocessing import STANDARD_SIZE
from plant_models.data.sources import Data, read_source
from plant_models.errors import some
from plant_models.files import write_table
from plant_models.inputs import Preprocessing
from plant_models.output_kinds import AUDIT
from plant_models.outputs import folder_for
from plant_models.reporting.page import write_page
from plant_models.settings import DataOptions
from plant_models.workflows.stored_split import given_fingerprint

_SHOWN_SETS = 40
_SHOWN_IN_A_SET = 6
_THUMBNAIL = 160


@dataclass(frozen=True)
class Audit:
    folder: Path
    summary: list[str]
    tables: dict[str, pd.DataFrame]  # each CSV, by name
    shortcut: str  # in plain words, where the background gives a class away


def audit(data: Data, out: str | Path | None = None, **columns: Unpack[DataOptions]) -> Audit:
    """Writes a CSV for each kind of finding, and `report.html`, which shows the photos. It changes none of them.

    Args:
        data: A folder, a label CSV, a zip, or "sample".
        out: Where to write. The default is `runs/audit-DATA`, with a number where other photos have that name.
    """
    source = read_source(data, **columns)
    # As most models prepare them, so that training finds them in the cache.
    dataset = prepare_dataset(source, Preprocessing(STANDARD_SIZE), most_unreadable=1)
    photos = [source.location, given_fingerprint(dataset)]
    outputs = folder_for("audit", out, Path("runs") / f"audit-{source.name}", photos)
    outputs.check(AUDIT)
    found = examine(dataset)
    with outputs.writing(outdated=outputs.files, last="report.html", about={"data": photos}) as stage:
        summary, tables = _write_audit(dataset, found, stage)
    return Audit(outputs.folder, summary, tables, found.shortcut_warning)


def _write_audit(dataset: Dataset, found: Findings, folder: Path) -> tuple[list[str], dict[str, pd.DataFrame]]:
    source = dataset.source
    tables = _tables(dataset, found)
    for name, table in tables.items():
        write_table(folder / f"{name}.csv", table)
    summary = _summary(dataset, found)
    write_page(
        "audit.html",
        folder / "report.html",
        title=f"Audit of {source.name}",
        summary=summary,
        serious=found.serious,
        classes=tables["classes"],
        unreadable=found.unreadable,
        shown={
            "two_labels": _pictured(source.root, found.two_labels, "copy"),
            "across_split": _pictured(source.root, found.across_split, "group"),
            "copies": _pictured(source.root, found.copies, "copy"),
            "examples": _pictured(source.root, dataset.table.sort_values("digest"), "label"),
        },
    )
    return summary, tables


def _tables(dataset: Dataset, found: Findings) -> dict[str, pd.DataFrame]:
    table = dataset.table
    classes = table.groupby("label").agg(photos=("path", "size"), distinct=("copy", "nunique"))
    if (table["split"] != "").any():
        classes = classes.join(pd.crosstab(table["label"], table["split"].replace("", "train")))
    listed = ["path", "label", "split"]
    return {
        "classes": classes.reset_index(),
        "unreadable": pd.DataFrame({"error": found.unreadable}),
        "copies": found.copies[["copy", *listed]].assign(exact=found.copies["digest"].duplicated(keep=False)),
        "two_labels": found.two_labels[["copy", *listed]],
        "across_split": found.across_split[["group", *listed]],
        "shortcut": found.borders.reset_index().assign(
            shortcut=found.borders.index.isin(found.shortcuts),
            border_accuracy=found.border_accuracy,
            chance=found.chance,
        ),
    }


def _summary(dataset: Dataset, found: Findings) -> list[str]:
    table = dataset.table
    sizes = table["label"].value_counts()
    exact = int(table["digest"].duplicated().sum())
    across = len(found.across_split) if (table["split"] != "").any() else "no split is given"
    border = f"{found.border_accuracy:.0%}, where chance is {found.chance:.0%}"
    if pd.isna(found.border_accuracy):
        border = "too few photos or classes to tell"
    elif found.shortcuts:
        border += f"; a likely shortcut for {some(map(repr, found.shortcuts), 10)}"
    return [
        f"{len(table):,} photos in {len(sizes)} classes, from {sizes.min():,} in {sizes.idxmin()!r} "
        f"to {sizes.max():,} in {sizes.idxmax()!r}",
        f"Unreadable: {len(found.unreadable)}",
        f"Copies of another photo: {exact} exact, and {table['copy'].duplicated().sum() - exact} altered",
        f"Photos whose copy has another label: {len(found.two_labels)}",
        f"Related photos (copies, a burst or one group) divided between training, validation and testing: {across}",
        f"Class guessed from the outer edge of each photo: {border}",
    ]


def _pictured(root: Path, photos: pd.DataFrame, key: str) -> dict[str, Any]:
    sets = photos.groupby(key)
    shown = [
        rows.head(_SHOWN_IN_A_SET).to_dict("records") for (_, rows), _ in zip(sets, range(_SHOWN_SETS), strict=False)
    ]
    return {
        "count": sets.ngroups,
        "sets": [[row | {"picture": _thumbnail(root / row["path"])} for row in rows] for rows in shown],
    }


def _thumbnail(path: Path) -> Image.Image:
    picture = read_photo(path, _THUMBNAIL)
    picture.thumbnail((_THUMBNAIL, _THUMBNAIL))
    return picture
