"""The last stage of a run or an evaluation: figures, heatmaps and `report.html`, drawn from its tables."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path

import pandas as pd
from PIL import Image

from plant_models.console import log
from plant_models.data.stream import Photo, prepared_photos
from plant_models.deploy.keras_runtime import load_model
from plant_models.errors import UnreadablePhoto
from plant_models.explanations.methods import TRUSTED, explainers, readable
from plant_models.output_kinds import REPORT, REPORT_FIGURES
from plant_models.outputs import Outputs
from plant_models.reporting import overlays
from plant_models.reporting.opening import opening
from plant_models.reporting.page import write_page
from plant_models.reporting.panels import Explained
from plant_models.reporting.report_figures import FIGURE_TABLE, draw_figures
from plant_models.reporting.results import Results
from plant_models.reporting.wording import share
from plant_models.runs import Run, notes_for_readers
from plant_models.workflows.cached_tokens import on_cached_tokens
from plant_models.workflows.explaining import explained_batches, explained_model

# Every mistake is listed. These limit the pictures, which take time to draw and room in the page.
MISTAKES_WITH_HEATMAP = 8
MISTAKES_WITH_PHOTO = 200


@dataclass
class _Pictures:
    """For the page, by the photo's path. They carry no text."""

    photos: dict[str, Image.Image] = field(default_factory=dict)
    heatmaps: dict[str, Image.Image] = field(default_factory=dict)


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
    results, notes = Results(run, folder), notes_for_readers(run, notes)
    typical, method = _typical_photos(results), TRUSTED.get(run.spec.default_method)
    pictures = _draw_pictures(results, typical, photos, out / "heatmaps") if photos else _Pictures()
    write_page(
        "report.html",
        out / "report.html",
        title=results.title,
        opening=opening(results, bool(notes)),
        notes=notes,
        sources=results.optional("sources").to_dict("records"),
        per_class=results.per_class.to_dict("records"),
        mistakes=results.mistakes.to_dict("records"),
        typical=list(typical.values()),
        pictures=pictures,
        limits={"heatmaps": MISTAKES_WITH_HEATMAP, "photos": MISTAKES_WITH_PHOTO},
        method=method,
        cross_validated=results.cross_validated,
        earlier_heatmaps=sorted(folder.glob("heatmaps/*_*.png")) if method else [],
        figures=draw_figures(FIGURE_TABLE, results, out / "figures"),
        metrics=results.metrics.reset_index().to_dict("records"),
        calibration=results.calibration.to_dict(),
        robustness=results.optional("robustness").to_dict("records"),
        record={"Settings": asdict(run.settings), "Device": run.device, "Libraries": run.versions},
    )


def _typical_photos(results: Results) -> dict[str, pd.Series]:
    """For each class, its correct photo of median confidence, by the name of its heatmap's file."""
    chosen = {}
    for number, label in enumerate(results.run.classes):
        # A leaf with this disease alone shows it best.
        alone = results.tested["label"] == label
        own = results.tested[alone if alone.any() else results.presence[:, number]]
        if len(pool := own[own["right"]] if own["right"].any() else own):
            chosen[f"class_{number:02}_{re.sub(r'[^A-Za-z0-9]+', '_', label)[:60]}"] = pool.iloc[len(pool) // 2]
    return chosen


def _draw_pictures(results: Results, typical: dict[str, pd.Series], root: Path, out: Path) -> _Pictures:
    """Also writes each heatmap into `out`, beside its photo and with captions."""
    run, pictures = results.run, _Pictures()
    worst = results.mistakes.head(MISTAKES_WITH_HEATMAP)
    named = typical | {f"error_{number}": row for number, (_, row) in enumerate(worst.iterrows(), 1)}
    rows = {root / row["path"]: row for row in named.values()}
    # The stored guess is what is explained. After cross-validation, the final model's own may differ.
    targets = {path: row[run.task.probability_columns].to_numpy().argmax() for path, row in rows.items()}
    stream: Iterable[Photo] = prepared_photos(rows, run.preprocessing, overlays.display_size)
    stream = (photo for photo in stream if not photo.error)
    method, model = run.spec.default_method, load_model(run)
    if run.spec.slow_backbone and method == "evidence":
        model, with_tokens = on_cached_tokens(run, model)
        stream = map(with_tokens, stream)
    group = explainers(explained_model(run, network=model), [method])
    for explanations, batch in explained_batches(group, stream, targets):
        for index, photo in enumerate(batch):
            row = rows[photo.path]
            one = Explained(explanations, index, photo, f"Best guess: {row['predicted']} ({share(row['confidence'])})")
            panel = overlays.grid([[one.original(f"Label: {row['label']}"), *one.heatmap_pictures()]])
            for name in (name for name, each in named.items() if each["path"] == row["path"]):
                overlays.save_picture(panel, out / f"{name}.png")
            pictures.photos[row["path"]] = Image.fromarray(photo.display)
            if method in TRUSTED:
                heat = readable(explanations.maps[method][index], method)
                pictures.heatmaps[row["path"]] = Image.fromarray(overlays.overlay(photo.display, heat))
    for path in set(results.mistakes["path"].head(MISTAKES_WITH_PHOTO)) - pictures.photos.keys():
        with suppress(UnreadablePhoto):
            pictures.photos[path] = overlays.thumbnail(root / path)
    return pictures
