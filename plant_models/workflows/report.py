"""The last stage of a run or an evaluation: figures, heatmaps and `report.html`, drawn from its tables."""

import re
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pandas as pd

from plant_models.console import log
from plant_models.data.stream import prepared_photos
from plant_models.explanations.methods import explainers
from plant_models.files import read_arrays, read_table
from plant_models.output_kinds import FIGURES, REPORT, REPORT_FIGURES
from plant_models.outputs import Outputs
from plant_models.reporting import confidence_figures, embeddings, figures, overlays
from plant_models.reporting.page import write_page
from plant_models.reporting.panels import Explained
from plant_models.runs import Run, notes_for_readers
from plant_models.workflows.explaining import explained_batches, explained_model

WORST_ERRORS = 9


def write_report(run: Run, photos: Path | None) -> None:
    """A run's own report. Without the folder of `photos`, the heatmaps stay as they are."""
    outputs = Outputs(run.folder, "run")
    earlier = outputs.matching(REPORT if photos else REPORT_FIGURES)
    outputs.check(earlier)
    with outputs.writing(outdated=earlier, last="report.html") as stage:
        draw_report(run, run.folder, stage, photos, run.notes)


def draw_report(run: Run, folder: Path, out: Path, photos: Path | None, notes: list[str]) -> None:
    """Draws the report on the tables in `folder` into `out`."""
    log.info("Drawing the figures and heatmaps.")
    metrics, predictions = read_table(folder / "metrics.csv"), read_table(folder / "predictions.csv")
    calibration = run.table("calibration") if folder == run.folder else read_table(folder / "calibration.csv")
    tested = predictions[predictions["split"] == "test"]
    data_name = str(metrics["data"][0])
    title = run.title if folder == run.folder else f"{run.title}, tested on {data_name}"
    heatmaps = (out if photos else folder) / "heatmaps"
    if photos:
        _draw_heatmaps(run, tested, photos, heatmaps)
    _draw_figures(run, tested, calibration.iloc[-1], title, folder, out / "figures")
    write_page(
        "report.html",
        out / "report.html",
        title=title,
        notes=notes_for_readers(run, notes),
        metrics=metrics.to_dict("records"),
        per_class=read_table(folder / "per_class.csv").query("split == 'test'").to_dict("records"),
        calibration=calibration.to_dict("records"),
        robustness=_optional_table(folder / "robustness.csv").to_dict("records"),
        figures=[file for name in FIGURES if (file := out / "figures" / f"{name}.png").exists()],
        heatmaps={
            "A typical photo of each class": sorted(heatmaps.glob("class_*.png")),
            "The most confident errors": sorted(heatmaps.glob("error_*.png")),
        },
        record={"Settings": asdict(run.settings), "Device": run.device, "Libraries": run.versions},
    )


def _optional_table(file: Path) -> pd.DataFrame:
    return read_table(file) if file.exists() else pd.DataFrame()


def _draw_figures(run: Run, tested: pd.DataFrame, calibration: pd.Series, title: str, folder: Path, out: Path) -> None:
    labels = run.task.encode(tested["label"])
    probabilities = tested[run.task.probability_columns].to_numpy()
    if folder == run.folder:
        figures.plot_history(run.table("history"), title, out / "curves.png")
    figures.plot_confusion(
        labels, probabilities.argmax(axis=1), run.classes, f"{title}\ntest photos", out / "confusion_matrix.png"
    )
    figures.plot_roc(labels, probabilities, run.classes, f"{title}\nROC on the test photos", out / "roc.png")
    scores = labels, probabilities, calibration
    confidence_figures.plot_reliability(*scores, f"{title}\nreliability on the test photos", out / "reliability.png")
    confidence_figures.plot_coverage(*scores, f"{title}\naccuracy against coverage", out / "coverage.png")
    if len(robustness := _optional_table(folder / "robustness.csv")):
        heading = f"{title}\nrobustness on {robustness['n'][0]} test photos"
        confidence_figures.plot_robustness(robustness, heading, out / "robustness.png")
    saved = read_arrays(folder / "embedding.npz")
    features, labels = saved["features"], saved["labels"]
    if len(np.unique(features, axis=0)) >= embeddings.FEWEST_PHOTOS:
        for name, (method, project) in embeddings.projections().items():
            heading = f"{title}\n{method} of the test photos' pooled features"
            embeddings.plot_embedding(project(features), labels, run.classes, heading, out / f"{name}.png")


def _draw_heatmaps(run: Run, tested: pd.DataFrame, photos: Path, out: Path) -> None:
    chosen = _worth_showing(run, tested)
    rows = {photos / row["path"]: (name, row) for name, row in chosen.items()}
    stream = prepared_photos(rows, run.preprocessing, overlays.display_size)
    methods = ["gradcam"] * bool(run.spec.heatmap_layer) + [run.spec.default_method]
    group = explainers(explained_model(run), list(dict.fromkeys(methods)))
    for explanations, batch in explained_batches(group, (photo for photo in stream if not photo.error)):
        for index, photo in enumerate(batch):
            name, row = rows[photo.path]
            caption = f"Predicted: {row['predicted']} ({row['confidence']:.0%})"
            one = Explained(explanations, index, photo, caption)
            pictures = [one.original(f"Label: {row['label']}"), *one.heatmap_pictures()]
            overlays.save_picture(overlays.grid([pictures]), out / f"{name}.png")


def _worth_showing(run: Run, tested: pd.DataFrame) -> dict[str, pd.Series]:
    """For each class, its correct photo of median confidence; then the most confident errors."""
    ranked = tested.assign(confidence=tested[run.task.probability_columns].max(axis=1))
    ranked = ranked.sort_values("confidence", ascending=False, kind="stable")
    right = ranked["label"] == ranked["predicted"]
    chosen = {}
    for number, label in enumerate(run.classes):
        own = ranked[ranked["label"] == label]
        if len(pool := own[right[own.index]] if right[own.index].any() else own):
            chosen[f"class_{number:02}_{re.sub(r'[^A-Za-z0-9]+', '_', label)[:60]}"] = pool.iloc[len(pool) // 2]
    errors = ranked[~right & ~ranked["path"].isin([row["path"] for row in chosen.values()])].head(WORST_ERRORS)
    return chosen | {f"error_{number}": row for number, (_, row) in enumerate(errors.iterrows(), 1)}
