"""`export`: a model for use elsewhere, checked against the trained one before it is kept."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from plant_models import backend
from plant_models.console import log, track
from plant_models.data.sources import SAMPLE
from plant_models.data.stream import find_photos
from plant_models.deploy import saved_model
from plant_models.deploy.predictor import EXPORT_RECORD, Predictor, export_record
from plant_models.errors import PlantModelsError
from plant_models.files import atomic, write_json
from plant_models.runs import Run, probability_columns
from plant_models.workflows.stored import PhotosGone, RunLike, load_model, open_run, own_photos

FORMATS = ("savedmodel",)
CHECKED_PHOTOS = 200
LEAST_AGREEMENT = 0.98


@dataclass(frozen=True)
class Export:
    path: Path
    photos: int  # that it was checked on
    agreement: float  # the share of their labels that equal the trained model's
    largest_difference: float  # between any two probabilities
    megabytes: float
    milliseconds: float  # for one prepared photo


def export(run: RunLike, format: str = "savedmodel", out: str | Path | None = None) -> Export:
    """Writes the export, reloads it, and keeps it only if its labels agree with the trained model's.

    Args:
        run: A run, or its folder.
        format: "savedmodel".
        out: The default is `saved_model` in the run's folder. Only an earlier export is replaced.
    """
    if format not in FORMATS:
        raise PlantModelsError(f"There is no format {format!r}. Choose from {', '.join(FORMATS)}.")
    run = open_run(run)
    path = Path(out) if out else run.folder / "saved_model"
    held = {child.name for child in path.iterdir()} if path.is_dir() else set()
    if path.is_file() or (held and not {EXPORT_RECORD} <= held <= {EXPORT_RECORD, *saved_model.FILES}):
        raise PlantModelsError(f"{path} holds files that are not an earlier export. Name a new folder with --out.")
    backend.require_tensorflow("Exporting")
    paths, expected = _reference(run)

    with atomic(path.absolute()) as partial:
        record = export_record(run)
        saved_model.write(load_model(run), record, partial)
        write_json(partial / EXPORT_RECORD, record)
        reloaded = Predictor.open(partial)
        actual = np.stack([p for _, p in track(reloaded.answers(paths), "Checking the export", len(paths))])
        agreement = float((actual.argmax(axis=1) == expected.argmax(axis=1)).mean())
        if agreement < LEAST_AGREEMENT:
            raise PlantModelsError(
                f"The export gave the trained model's label for only {agreement:.1%} of {len(paths)} photos, so "
                f"{path} was not written. Try the library versions that {run.folder / 'config.json'} records."
            )
        size = sum(file.stat().st_size for file in partial.rglob("*") if file.is_file())
    return Export(
        path, len(paths), agreement, float(np.abs(actual - expected).max()), size / 1e6, reloaded.milliseconds(paths[0])
    )


def _reference(run: Run) -> tuple[list[Path], np.ndarray]:
    """Photos to check on, and the trained model's probabilities for them."""
    try:
        root, table = own_photos(run, ("train", "val"))
    except PhotosGone as gone:
        log.warning(f"{gone} The export is checked on the sample's leaves instead.")
        paths = find_photos(SAMPLE)
        return paths, np.stack([p for _, p in Predictor.open(run).answers(paths)])
    chosen = table["path"].sample(min(CHECKED_PHOTOS, len(table)), random_state=0)
    stored = run.table("predictions").set_index("path").loc[chosen, probability_columns(run.classes)]
    return [root / path for path in chosen], stored.to_numpy()
