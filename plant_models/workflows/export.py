"""`export`: a model for use elsewhere, checked against the trained one before it is kept."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from plant_models import backend
from plant_models.console import log, track
from plant_models.data.stream import find_photos, prepared_photos
from plant_models.deploy.formats import CARD, CLASSIFIER, FORMATS, RECORD, Format, card_beside
from plant_models.deploy.interface import QUANTISATIONS
from plant_models.deploy.keras_runtime import answering, keras_network, load_model
from plant_models.deploy.model_card import export_record
from plant_models.deploy.predictor import Predictor
from plant_models.errors import PlantModelsError, require_packages
from plant_models.files import files_under, write_text
from plant_models.inputs import Preprocessing
from plant_models.output_kinds import recognised_export
from plant_models.outputs import Outputs
from plant_models.runs import Run, RunLike, open_run
from plant_models.settings import SAMPLE
from plant_models.workflows.stored import PhotosGone, own_photos

CHECKED_PHOTOS = 400
# A float export that gives this many photos the model's answers, so closely, computes the same function.
_ENOUGH_IF_SAME, _SAME_PROBABILITY = 100, 0.01
CALIBRATION_PHOTOS = 64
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
    quantisation: str | None = None  # "integer" arithmetic, or 8-bit "weights" only


@dataclass(frozen=True)
class _Reference:
    """Photos to check an export on, with the trained model's answers, and training photos to calibrate it on."""

    paths: list[Path]
    probabilities: np.ndarray
    statuses: np.ndarray
    training: list[Path]


def export(
    run: RunLike, format: str = "savedmodel", out: str | Path | None = None, *, quantise: bool = False
) -> Export:
    """Writes the export, reloads it in its own runtime, and keeps it only if it agrees with the trained model.

    Args:
        run: A run, or its folder.
        format: "savedmodel", or for an image model "litert", "litert-classifier" or "onnx".
        out: The default is in the run's folder. Only an earlier export that nobody has edited is replaced.
        quantise: Make a LiteRT file compute in 8-bit integers or, where its answers would change, only store them.
    """
    run = open_run(run)
    kind = _format_for(run, format, quantise)
    path = Path(out) if out else run.folder / (kind.quantised_name if quantise else kind.default_name)
    if kind.suffix and path.suffix.lower() != kind.suffix:
        path = path.with_name(path.name + kind.suffix)
    target = Path(os.path.abspath(path))
    outputs = export_outputs(target)
    _refuse_to_replace(target, kind, outputs)
    backend.require_tensorflow("Exporting")
    model = load_model(run)
    reference = _reference(run, model)

    with outputs.writing(outdated=outputs.files, last=f"{target.name}/{RECORD}") as stage:
        partial = stage / target.name
        for record in (_write_quantised if quantise else _write)(run, model, format, reference, partial):
            reloaded = Predictor.open(partial)
            same_label, same_status, difference = _compared(reloaded, reference, may_stop=not quantise)
            agreement, status_agreement, checked = float(same_label.mean()), float(same_status.mean()), len(same_label)
            if agreement >= LEAST_AGREEMENT and status_agreement >= LEAST_STATUS_AGREEMENT:
                if kind.suffix:
                    write_text(card_beside(partial), record["model_card"])
                break
        else:
            remedy = "without --quantise" if quantise else f"the library versions in {run.folder / 'config.json'}"
            raise PlantModelsError(
                f"Of {checked} photos, the export gave the trained model's label for only {agreement:.1%} and its "
                f"status for {status_agreement:.1%}, so {path} was not written. Try {remedy}."
            )
        size = sum(file.stat().st_size for file in (partial, *partial.rglob("*")) if file.is_file())
    if quantise:
        log.info(QUANTISATIONS[record["quantisation"]])
    milliseconds = reloaded.milliseconds(reference.paths[0])
    return Export(
        path, checked, agreement, difference, size / 1e6, milliseconds, status_agreement, record["quantisation"]
    )


def _compared(export: Predictor, reference: _Reference, may_stop: bool) -> tuple[np.ndarray, np.ndarray, float]:
    """For each photo checked, whether its label and its status agree; and the largest difference in a probability."""

    def compare(actual: np.ndarray, statuses: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
        expected, decode = reference.probabilities[: len(actual)], export.task.decode
        difference = float(np.abs(actual - expected).max())
        return decode(actual) == decode(expected), statuses == reference.statuses[: len(actual)], difference

    count = _ENOUGH_IF_SAME if may_stop else len(reference.paths)
    first = _answers(export, reference.paths[:count])
    same_label, same_status, difference = compare(*first)
    if count >= len(reference.paths) or (same_label.all() and same_status.all() and difference < _SAME_PROBABILITY):
        return same_label, same_status, difference
    return compare(*map(np.concatenate, zip(first, _answers(export, reference.paths[count:]), strict=True)))


def _write(run: Run, model: Any, format: str, _: _Reference, path: Path) -> Iterator[dict[str, Any]]:
    record = export_record(run, format)
    FORMATS[format].writer.write(model, answering(run, model), record, path)
    yield record


def _write_quantised(run: Run, model: Any, format: str, reference: _Reference, file: Path) -> Iterator[dict[str, Any]]:
    """Writes each form in turn, the fastest first, and gives its record."""
    from plant_models.deploy.quantisation import quantised

    writer, record = FORMATS[format].writer, export_record(run, format)
    content = writer.convert_for_apps(model, answering(run, model), record)
    # Ranges from the sample's drawn leaves would not fit real ones.
    paths, integer = reference.training or reference.paths[:CALIBRATION_PHOTOS], bool(reference.training)
    photos = track(prepared_photos(paths, Preprocessing(**record["preparation"])), "Calibrating", len(paths))
    pictures = (photo.arrays["image"] for photo in photos)
    # The Task library's runtime is too old for integer dense layers with a scale for each channel.
    for quantisation, form in quantised(content, pictures, integer, integer_dense=integer and format != CLASSIFIER):
        record = export_record(run, format, quantisation)
        writer.pack(form, record, file)
        yield record


def _format_for(run: Run, name: str, quantise: bool) -> Format:
    if name not in FORMATS:
        raise PlantModelsError(f"There is no format {name!r}. Choose from {', '.join(FORMATS)}.")
    if quantise and not FORMATS[name].is_litert:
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


def _reference(run: Run, model: Any) -> _Reference:
    try:
        root, table = own_photos(run, ("train", "val", "test"))
    except PhotosGone as gone:
        log.warning(f"{gone} The export is checked on the sample's leaves instead.")
        paths = find_photos(SAMPLE)
        return _Reference(paths, *_answers(Predictor.of_network(run, keras_network(run, model)), paths), training=[])
    # Test photos first, up to half. The model is less certain of them, so they show a fault sooner, and their stored
    # answers owe nothing to features in half precision. No label is read.
    shuffled = table.sample(frac=1, random_state=0)
    first = shuffled[shuffled["split"] == "test"].head(CHECKED_PHOTOS // 2)["path"]
    chosen = [*first, *shuffled["path"].drop(first.index)][:CHECKED_PHOTOS]
    paths = [root / path for path in chosen]
    if table["fold"].any():  # the stored answers are then those of other models
        stored, statuses = _answers(Predictor.of_network(run, keras_network(run, model)), paths)
    else:
        stored = run.table("predictions").set_index("path").loc[chosen, run.task.probability_columns].to_numpy()
        statuses = run.table("confidence").set_index("path").loc[chosen, "status"].to_numpy()
    # From each label in turn, and from the other end, so that few of them are also checked.
    training = shuffled[shuffled["split"] == "train"][::-1]
    turns = training.groupby("label").cumcount().to_numpy().argsort(kind="stable")
    calibrating = [root / path for path in training["path"].iloc[turns[:CALIBRATION_PHOTOS]]]
    return _Reference(paths, stored, statuses, calibrating)


def _answers(predictor: Predictor, paths: list[Path]) -> tuple[np.ndarray, np.ndarray]:
    answers = track(predictor.answers(paths), "Checking the export", len(paths))
    probabilities, statuses = zip(*((answer.probabilities, answer.status) for answer in answers), strict=True)
    return np.stack(probabilities), np.array(statuses)
