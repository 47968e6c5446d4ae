"""The exports of annotation tools and field apps, as tables with a row for each photo."""

import json
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import pandas as pd

from plant_models.class_roles import joined
from plant_models.data.class_names import labels_in
from plant_models.data.headers import part_named
from plant_models.data.photo_names import is_file_name
from plant_models.data.tables import TABLE_SUFFIXES, UNUSABLE, Table, read_tables
from plant_models.errors import PlantModelsError

ANNOTATION_SUFFIXES = {".json", ".jsonl", ".xml"}
LABEL_FILE_SUFFIXES = TABLE_SUFFIXES | ANNOTATION_SUFFIXES

_Records = list[dict[str, Any]]


def read_annotations(file: Path, sheet: str | None = None) -> list[Table]:
    """The tables in any kind of label file."""
    tables = [_structured(file)] if file.suffix.lower() in ANNOTATION_SUFFIXES else read_tables(file, sheet)
    return [_row_per_photo(table) for table in tables]


def _structured(file: Path) -> Table:
    try:
        if file.suffix.lower() == ".xml":
            records = _cvat(ElementTree.parse(file).getroot())
        elif file.suffix.lower() == ".jsonl":
            records = [json.loads(line) for line in file.read_bytes().splitlines() if line.strip()]
        else:
            content = json.loads(file.read_bytes())
            records = _coco(content) if isinstance(content, dict) else content
        rows = [{name: _text(value) for name, value in row.items()} for task in records for row in _label_studio(task)]
    except (ValueError, SyntaxError) as error:
        raise PlantModelsError(f"{file} is damaged or cut short ({error}). Export it again.") from None
    except KeyError, TypeError, AttributeError:
        rows = []
    if not rows:
        raise PlantModelsError(
            f"{file} is not an export of Label Studio, of CVAT for images, or in COCO's format. Export one of those, "
            "or a CSV with a photo and its label on each row."
        )
    return Table(file, pd.DataFrame(rows, dtype=object).fillna(""))


def _text(value: object) -> str:
    return "" if value is None else json.dumps(value) if isinstance(value, list | dict) else str(value).strip()


def _cvat(root: ElementTree.Element) -> _Records:
    records = []
    for image in root.findall("image"):
        attributes = defaultdict(list)
        for attribute in image.iter("attribute"):
            attributes[attribute.attrib["name"]].append(attribute.text or "")
        # Tags describe the whole photo. Without any, the labels of its boxes and outlines do.
        marks = image.findall("tag") or list(image)
        records.append(
            {name: joined(values) for name, values in attributes.items()}
            | {
                "image": image.attrib["name"],
                "label": joined(mark.get("label", "") for mark in marks),
                "split": part_named(image.get("subset", "")),
            }
        )
    return records


def _coco(content: dict[str, Any]) -> _Records:
    names = {category["id"]: category["name"] for category in content["categories"]}
    labels = defaultdict(list)
    for annotation in content["annotations"]:
        labels[annotation["image_id"]].append(names[annotation["category_id"]])
    return [{"image": image["file_name"], "label": joined(labels[image["id"]])} for image in content["images"]]


def _label_studio(task: dict[str, Any]) -> _Records:
    """A row for each annotation of a task, never for a model's prediction. Any other record is a row already."""
    if not isinstance(task.get("data"), dict):
        return [task]
    rows = []
    for annotation in task.get("annotations", task.get("completions", [])):
        answers: dict[str, list[str]] = defaultdict(list)
        for result in [] if annotation.get("was_cancelled") else annotation["result"]:
            if "from_name" in result:
                answers[result["from_name"]] += labels_in(result["value"])
        rows.append(task["data"] | {name: joined(labels) for name, labels in answers.items()})
    return rows or [task["data"]]


def _row_per_photo(table: Table) -> Table:
    cells = table.cells
    if table.find("annotation_id") and (task := table.find("id")):
        # Label Studio's `id` counts its tasks, even where the photos are numbered too.
        cells = cells.drop(columns=task)
    elif (trait := table.find("trait")) and (value := table.find("value")):
        cells = _field_book(cells, trait, value)
    elif table.find("xmin") and (photo := table.find("filename")) and (label := table.find("class")):
        # Roboflow's and TensorFlow's row for each box.
        cells = cells.assign(**{label: cells.groupby(photo)[label].transform(joined)})
    return replace(table, cells=cells)


def _field_book(cells: pd.DataFrame, trait: str, value: str) -> pd.DataFrame:
    """Field Book's database format has a row for each observation. Each photo gets the traits of its plot."""
    plot = list(cells.columns[: cells.columns.get_loc(trait)])
    is_photo = cells[value].map(is_file_name).astype(bool)
    if not plot or not is_photo.any():
        return cells
    photos = cells.loc[is_photo, [*plot, value]].rename(columns={value: "photo"})
    for name, observed in cells[~cells[trait].isin(cells[trait][is_photo])].groupby(trait):
        column = f"{name} (trait)" if name in photos else name
        photos = photos.join(observed.groupby(plot)[value].agg(_only_value).rename(column), on=plot)
    return photos.fillna("").astype(object).reset_index(drop=True)


def _only_value(values: Iterable[str]) -> str:
    first, *others = set(values)
    return f"{UNUSABLE}has several values for one plot. Export one visit at a time." if others else first
