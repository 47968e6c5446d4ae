"""`audit`: what is wrong with a set of labelled photos, before any training."""

from dataclasses import dataclass
from pathlib import Path
from typing import Unpack

import pandas as pd

from plant_models.data.dataset import Dataset, prepare_dataset
from plant_models.data.findings import Findings, examine
from plant_models.data.preprocessing import STANDARD_SIZE
from plant_models.data.sources import Data, read_source
from plant_models.files import write_table
from plant_models.inputs import Preprocessing
from plant_models.output_kinds import AUDIT
from plant_models.outputs import folder_for
from plant_models.reporting.page import write_page
from plant_models.reporting.photo_sets import pictured, pictured_sets
from plant_models.reporting.wording import counted
from plant_models.settings import DataOptions
from plant_models.workflows.stored_split import given_fingerprint

_SHOWN_SUSPECTS = 60


@dataclass(frozen=True)
class Audit:
    folder: Path
    summary: list[str]
    tables: dict[str, pd.DataFrame]  # each CSV, by name
    shortcut: str  # in plain words, where the background gives a class away


def audit(data: Data, out: str | Path | None = None, *, labels: bool = False, **columns: Unpack[DataOptions]) -> Audit:
    """Writes a CSV for each kind of finding, and `report.html`, which shows the photos. It changes none of them.

    Args:
        data: A folder, a label CSV, a zip, or "sample".
        out: Where to write. The default is `runs/audit-DATA`, with a number where other photos have that name.
        labels: Also look for wrong labels. This runs DINOv2 on every photo, which takes much longer.
    """
    source = read_source(data, **columns)
    # As most models prepare them, so that training finds them in the cache.
    dataset = prepare_dataset(source, Preprocessing(STANDARD_SIZE), most_unreadable=1)
    photos = [source.location, given_fingerprint(dataset)]
    outputs = folder_for("audit", out, Path("runs") / f"audit-{source.name}", photos)
    outputs.check(AUDIT)
    found, suspects = examine(dataset), None
    if labels:  # without this it needs no TensorFlow
        from plant_models.workflows.suspect_labels import suspect_labels

        suspects = suspect_labels(dataset)
    with outputs.writing(outdated=outputs.files, last="report.html", about={"data": photos}) as stage:
        summary, tables = _write_audit(dataset, found, stage, suspects)
    return Audit(outputs.folder, summary, tables, found.shortcut_warning)


def _write_audit(
    dataset: Dataset, found: Findings, folder: Path, suspect_labels: pd.DataFrame | None
) -> tuple[list[str], dict[str, pd.DataFrame]]:
    """`suspect_labels` has `path`, `label` and `suggested`, the most suspect first. It is None if none were sought."""
    root, tables, summary = dataset.source.root, _tables(dataset, found), _summary(dataset, found)
    suspects = None
    if suspect_labels is not None:
        tables["suspect_labels"] = suspect_labels
        summary.append(f"Labels worth a second look: {len(suspect_labels):,}")
        suspects = {"count": len(suspect_labels), "photos": pictured(root, suspect_labels.head(_SHOWN_SUSPECTS))}
    for name, table in tables.items():
        write_table(folder / f"{name}.csv", table)
    write_page(
        "audit.html",
        folder / "report.html",
        title=f"Audit of {dataset.source.name}",
        summary=summary,
        serious=found.serious,
        classes=tables["classes"],
        unreadable=found.unreadable,
        suspects=suspects,
        shown={
            "two_labels": pictured_sets(root, found.two_labels, "copy"),
            "across_split": pictured_sets(root, found.across_split, "group"),
            "copies": pictured_sets(root, found.copies, "copy"),
            # In order of content, which is as good as random.
            "examples": pictured_sets(
                root, dataset.table.sort_values("digest").drop_duplicates(["copy", "label"]), "label"
            ),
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
    across = len(found.across_split) if (table["split"] != "").any() else "none, since you have not divided the photos"
    border = f"right {found.border_accuracy:.0%} of the time, where blind guessing gets {found.chance:.0%}"
    if pd.isna(found.border_accuracy):
        border = "too few photos or classes to tell"
    elif found.shortcuts:
        border += f". The model may take this shortcut for {counted(len(found.shortcuts), 'class')}"
    spread = f"from {sizes.min():,} of {sizes.idxmin()!r} to {sizes.max():,} of {sizes.idxmax()!r}"
    return [
        f"{counted(len(table), 'photo')} in {counted(len(sizes), 'class')}, "
        + (spread if sizes.nunique() > 1 else f"with {sizes.max():,} in each"),
        f"Unreadable: {len(found.unreadable)}",
        f"Copies of another photo: {exact} exact, and {table['copy'].duplicated().sum() - exact} altered",
        f"Photos whose copy has another label: {len(found.two_labels)}",
        f"Photos that belong together but are divided between training, validation and testing: {across}",
        f"Guessing the class from the background alone: {border}",
    ]
