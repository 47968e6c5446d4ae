"""`evaluate`: a run's model on its test split, or on other labelled photos."""

import shlex
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Unpack

import pandas as pd

from plant_models.class_roles import joined, parts_of
from plant_models.console import log
from plant_models.data.dataset import Dataset, prepare_dataset
from plant_models.data.seen import seen_by
from plant_models.data.sources import Data, Source, class_key, read_source
from plant_models.deploy.inference import fastest_network
from plant_models.deploy.predictor import Predictor
from plant_models.errors import PlantModelsError, some
from plant_models.evaluation.calibration import Calibration
from plant_models.files import read_table, write_table
from plant_models.output_kinds import EVALUATION_TABLES, REPORT
from plant_models.outputs import folder_for
from plant_models.runs import Run, RunLike, open_run
from plant_models.settings import DataOptions
from plant_models.tasks import MultiLabel
from plant_models.workflows.robustness import robustness_table
from plant_models.workflows.scoring import Judged, infer, write_scores
from plant_models.workflows.stored import PhotosGone, own_photos
from plant_models.workflows.stored_split import given_fingerprint


def evaluate(
    run: RunLike,
    data: Data | None = None,
    out: str | Path | None = None,
    *,
    map: Mapping[str, str] | None = None,
    figures: bool = True,
    robustness: bool = True,
    **columns: Unpack[DataOptions],
) -> pd.DataFrame:
    """Scores a run, writes its tables, figures and report, and returns `metrics.csv` indexed by split.

    Args:
        run: A run, or its folder.
        data: Labelled photos, whose classes are matched to the model's by name. Where it has a test part of
            its own, only that is used. Photos that the model learned from, and their copies, are left out.
            The default is the run's test split.
        out: Where to write. The default is `evaluations/NAME` in the run's folder, with a number where other
            photos have that name.
        map: The model's class for each of the data's that is named otherwise, as in `{"Apple scab": "scab"}`.
        figures: Draw the figures, the heatmaps and the report.
        robustness: Also score up to 200 of the photos under blur, dim light, a colour cast and JPEG compression.
    """
    if figures:  # without them it needs no TensorFlow
        from plant_models.workflows.report import draw_report, write_report
    run = open_run(run)
    notes: list[str] = []
    seen = pd.DataFrame()
    if data is None:
        if map:
            raise PlantModelsError("--map renames the classes of other photos. Name them as DATA, or leave it out.")
        try:
            root, table = own_photos(run, ("test",))
        except PhotosGone as gone:
            if out:
                raise PlantModelsError(f"{gone} Name the photos to score as DATA.") from None
            log.warning(f"{gone} These are its stored scores; to score photos, name them as DATA.")
            if figures:
                write_report(run, None)
            return run.metrics.loc[["test"]]
        if figures and not (run.folder / "report.html").exists():
            write_report(run, root)
        if table["fold"].any():
            log.warning(
                "The model was trained on its test photos in the end, so these are its stored out-of-fold scores. To "
                "score other photos, name them as DATA."
            )
            return run.metrics.loc[["test"]]
        dataset = prepare_dataset(Source(run.data["name"], run.data["location"], root, table), run.preprocessing)
    else:
        source = in_model_classes(read_source(data, **columns), run, map or {}, notes)
        dataset = prepare_dataset(source, run.preprocessing)
        dataset, seen = _without_seen(dataset, run, notes)

    default = run.folder / "evaluations" / ("test" if data is None else dataset.source.name)
    photos = ["the test split" if data is None else dataset.source.location, given_fingerprint(dataset)]
    outputs = folder_for("evaluation", out, default, photos)
    outputs.check(outputs.matching(EVALUATION_TABLES + (REPORT if figures else ())))
    for note in notes:
        log.warning(note)
    network, folder = fastest_network(run), outputs.folder
    with outputs.writing(outdated=outputs.files, last="metrics.csv", about={"data": photos}) as stage:
        scored = infer(run, network, [dataset.store], list(dataset.table["digest"]))
        write_scores(run, Judged.of(dataset.table, scored, Calibration.of(run)), dataset.source.name, stage)
        if len(seen):
            write_table(stage / "seen_in_training.csv", seen)
        if robustness:
            table = robustness_table(Predictor.of_network(run, network), dataset, run.is_large)
            write_table(stage / "robustness.csv", table)
        if figures:
            draw_report(run, stage, stage, dataset.source.root, run.notes if data is None else notes)
    log.info(f"Wrote {folder}")
    return read_table(folder / "metrics.csv").set_index("split")


def in_model_classes(source: Source, run: Run, renamed: Mapping[str, str], notes: list[str]) -> Source:
    table = source.table
    if (table["split"] == "test").any():
        table = table[table["split"] == "test"]
        notes.append(f"{source.name} has photos set aside for testing, and only those are scored.")
    known = _class_map(source, run, renamed)
    notes += [f"Photos of {theirs!r} are scored as {known[class_key(theirs)]!r}." for theirs in renamed]

    def translated(label: str) -> str | None:
        parts = [known.get(class_key(part)) for part in _parts(label, run)]
        return None if None in parts else joined(map(str, parts))

    labels = table["label"].map({label: translated(label) for label in set(table["label"])})
    if unknown := sorted(set(table["label"][labels.isna()])):
        remedy = f"To match a class with one of the model's, add --map {shlex.quote(f'{unknown[0]}=CLASS')}."
        if labels.isna().all():
            raise PlantModelsError(
                f"No class in {source.location} ({some(unknown)}) is one of the model's ({some(run.classes, 20)}). "
                f"{remedy}"
            )
        notes.append(
            f"{labels.isna().sum()} photos are left out, since the model has no class {some(map(repr, unknown))}. "
            f"{remedy}"
        )
    return replace(source, table=table.assign(label=labels, split="test")[labels.notna()].reset_index(drop=True))


def _parts(label: str, run: Run) -> list[str]:
    return parts_of(label) if run.settings.task == MultiLabel.name else [label]


def _class_map(source: Source, run: Run, renamed: Mapping[str, str]) -> dict[str, str]:
    """The model's class for each `class_key` that has one."""
    ours = {class_key(name): name for name in run.classes}
    theirs = sorted({part for label in set(source.table["label"]) for part in _parts(label, run)})
    mapped: dict[str, str] = {}
    for old, new in renamed.items():
        if class_key(old) not in map(class_key, theirs):
            raise PlantModelsError(
                f"--map names {old!r}, but {source.location} has no such class. Write --map THEIRS=OURS, where THEIRS "
                f"is one of {some(theirs, 40)}."
            )
        if not (name := ours.get(class_key(new))):
            raise PlantModelsError(
                f"--map names {new!r}, but the model has no such class. Choose from {some(run.classes, 40)}."
            )
        if mapped.setdefault(class_key(old), name) != name:
            raise PlantModelsError(f"--map gives {old!r} two classes. Leave one out.")
    return ours | mapped


def _without_seen(dataset: Dataset, run: Run, notes: list[str]) -> tuple[Dataset, pd.DataFrame]:
    seen = seen_by(run, dataset)
    if seen.all():
        raise PlantModelsError(
            f"The model was trained or chosen on every photo in {dataset.source.location}. Name other photos."
        )
    if seen.any():
        notes.append(
            f"{seen.sum()} photos are left out, since the model was trained or chosen on them or their copies. "
            "They are listed in seen_in_training.csv."
        )
    return dataset.subset(~seen), dataset.table.loc[seen, ["path", "label"]]
