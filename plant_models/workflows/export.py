"""`export`: a model for use elsewhere, checked against the trained one before it is kept."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from plant_models import backend
from plant_models.console import log, track
from plant_models.data.stream import find_photos
from plant_models.deploy.formats import CARD, FORMATS, QUANTISED_NAME, RECORD, Format, card_beside
from plant_models.deploy.keras_runtime import answering, keras_network, load_model
from plant_models.deploy.model_card import export_record
from plant_models.deploy.predictor import Predictor
from plant_models.errors import PlantModelsError, require_packages
from plant_models.files import files_under, write_text
from plant_models.output_kinds import recognised_export
from plant_models.outputs import Outputs
from plant_models.runs import Run, RunLike, open_run
from plant_models.settings import SAMPLE
from plant_models.workflows.stored import PhotosGone, own_photos

CHECKED_PHOTOS = 400
LEAST_AGREEMENT = 0.98
# Photos near the limit of `unsure` change sides more easily than labels change.
LEAST_STATUS_AGREEMENT = 0.95


@dataclass(frozen=True)
class Export:
    path: Path
    photos: int  # that it was checked on
    agreement: float  # the share of their labels that equal the trained model's
    largest_difference: float  # between any two probabilities
    megabytes: float
    milliseconds: float  # for one prepared photo
    status_agreement: float  # the share that both call ok, or both call unsure


def export(
    run: RunLike, format: str = "savedmodel", out: str | Path | None = None, *, quantise: bool = False
) -> Export:
    """Writes the export, reloads it in its own runtime, and keeps it only if it agrees with the trained model.

    Args:
        run: A run, or its folder.
        format: "savedmodel", or for an image model "litert" or "onnx".
        out: The default is in the run's folder. Only an earlier export that nobody has edited is replaced.
        quantise: Give a LiteRT file 8-bit weights, at about a third of the size.
    """
    run = open_run(run)
    kind = _format_for(run, format, quantise)
    path = Path(out) if out else run.folder / (QUANTISED_NAME if quantise else kind.default_name)
    if kind.suffix and path.suffix.lower() != kind.suffix:
        path = path.with_name(path.name + kind.suffix)
    target = Path(os.path.abspath(path))
    outputs = export_outputs(target)
    _refuse_to_replace(target, kind, outputs)
    backend.require_tensorflow("Exporting")
    model, record = load_model(run), export_record(run, quantise)
    paths, expected, statuses = _reference(run, model)

    with outputs.writing(outdated=outputs.files, last=f"{target.name}/{RECORD}") as stage:
        partial = stage / target.name
        kind.writer.write(model, answering(run, model), record, partial)
        reloaded = Predictor.open(partial)
        actual, actual_statuses = _answers(reloaded, paths)
        agreement = float((actual.argmax(axis=1) == expected.argmax(axis=1)).mean())
        status_agreement = float((actual_statuses == statuses).mean())
        if agreement < LEAST_AGREEMENT or status_agreement < LEAST_STATUS_AGREEMENT:
            remedy = "without --quantise" if quantise else f"the library versions in {run.folder / 'config.json'}"
            raise PlantModelsError(
                f"Of {len(paths)} photos, the export gave the trained model's label for only {agreement:.1%} and its "
                f"status for {status_agreement:.1%}, so {path} was not written. Try {remedy}."
            )
        size = sum(file.stat().st_size for file in (partial, *partial.rglob("*")) if file.is_file())
        if kind.suffix:
            write_text(card_beside(partial), record["model_card"])
    difference = float(np.abs(actual - expected).max())
    return Export(
        path, len(paths), agreement, difference, size / 1e6, reloaded.milliseconds(paths[0]), status_agreement
    )


def _format_for(run: Run, name: str, quantise: bool) -> Format:
    if name not in FORMATS:
        raise PlantModelsError(f"There is no format {name!r}. Choose from {', '.join(FORMATS)}.")
    if quantise and name != "litert":
        raise PlantModelsError("--quantise goes with --format litert.")
    if name != "savedmodel" and not run.preprocessing.kind.fixed_shape:
        raise PlantModelsError(f"{run.settings.model} is a graph model, which exports only with --format savedmodel.")
    require_packages(FORMATS[name].packages)
    return FORMATS[name]


def export_outputs(path: Path) -> Outputs:
    """The files of the export at `path`, named from the folder that holds it."""
    card = path / CARD if path.is_dir() else card_beside(path)
    return Outputs(path.parent, path.name, lambda: recognised_export(path, card))


def _refuse_to_replace(path: Path, kind: Format, outputs: Outputs) -> None:
    if kind.suffix:
        names = [path.name, card_beside(path).name]
        foreign = path.exists() and path.name not in outputs.files
    else:
        names = [f"{path.name}/{name}" for name in files_under(path) if not Path(name).name.startswith(".")]
        foreign = path.is_file() or not set(names) <= {*outputs.files, f"{path.name}/{CARD}"}
    if foreign:
        raise PlantModelsError(f"{path} holds something that is not an earlier export. Name another with --out.")
    outputs.check(names)


def _reference(run: Run, model: Any) -> tuple[list[Path], np.ndarray, np.ndarray]:
    """Photos to check on, with the trained model's probabilities and statuses for them."""
    try:
        root, table = own_photos(run, ("train", "val"))
    except PhotosGone as gone:
        log.warning(f"{gone} The export is checked on the sample's leaves instead.")
        paths = find_photos(SAMPLE)
        return paths, *_answers(Predictor.of_network(run, keras_network(run, model)), paths)
    # Validation photos first, up to half: the model is less certain of them, so they show a fault sooner.
    shuffled = table.sample(frac=1, random_state=0)
    first = shuffled[shuffled["split"] == "val"].head(CHECKED_PHOTOS // 2)["path"]
    chosen = [*first, *shuffled["path"].drop(first.index)][:CHECKED_PHOTOS]
    stored = run.table("predictions").set_index("path").loc[chosen, run.task.probability_columns]
    statuses = run.table("confidence").set_index("path").loc[chosen, "status"].to_numpy()
    return [root / path for path in chosen], stored.to_numpy(), statuses


def _answers(predictor: Predictor, paths: list[Path]) -> tuple[np.ndarray, np.ndarray]:
    answers = track(predictor.answers(paths), "Checking the export", len(paths))
    probabilities, statuses = zip(*((answer.probabilities, answer.status) for answer in answers), strict=True)
    return np.stack(probabilities), np.array(statuses)
