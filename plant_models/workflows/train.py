"""`train`: from photos to a run folder."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, Unpack

from filelock import FileLock, Timeout

from plant_models import backend
from plant_models.architectures.registry import architecture_of
from plant_models.backend import Device
from plant_models.console import log
from plant_models.data.dataset import Dataset, prepare_dataset, split_dataset
from plant_models.data.findings import examine
from plant_models.data.sources import SAMPLE, Data, Source, read_source
from plant_models.deploy.formats import EXPORT_NAMES
from plant_models.errors import PlantModelsError, WeightsUnavailable
from plant_models.files import atomic, refuse_occupied, remove, remove_partial_files, write_arrays, write_table
from plant_models.runs import Run, folder_suffix
from plant_models.settings import DataOptions, Settings, TrainOptions
from plant_models.training.recipes import check_options, resolve
from plant_models.workflows.report import write_report
from plant_models.workflows.scoring import write_scores

_LOCK = ".lock"
_CHECKPOINT = "checkpoint.safetensors"
_RESULTS = (
    "metrics.csv", "report.html", _CHECKPOINT, "model.keras", "split.csv", "photos.npz", "history.csv", "per_class.csv",
    "predictions.csv", "embedding.npz", "calibration.npz", "calibration.csv", "confidence.csv", "figures", "heatmaps",
    "evaluations", "explanations", *EXPORT_NAMES,
)  # fmt: skip


def train(
    data: Data,
    model: str = "plantxvit",
    out: str | Path | None = None,
    *,
    overwrite: bool = False,
    figures: bool = True,
    **options: Unpack[TrainOptions],
) -> Run:
    """Trains `model` on `data`. The same call again resumes the run or, if it is finished, returns it.

    Args:
        data: A folder, a label CSV, a zip, or "sample".
        model: A name from the registry.
        out: The run folder. The default is `runs/MODEL-DATA`, with a suffix for each changed setting.
        overwrite: Replace the run that `out` holds.
        figures: Draw the figures, the heatmaps and the report.
        options: Settings to change from the recipe's.

    Example:
        >>> train("sample", epochs=4).metrics.loc["test", "accuracy"]
    """
    check_options(model, options)
    source = read_source(data, options.get("photo_column"), options.get("label_column"))
    folder = Path(out) if out else default_folder(model, source.name, options)
    return train_source(source, model, folder, options, overwrite, figures)


def train_source(
    source: Source,
    model: str,
    folder: Path,
    options: Mapping[str, Any],
    overwrite: bool,
    figures: bool,
    device: Device | None = None,
) -> Run:
    """`device` decides the recipe and the precision, where that is not this machine's."""
    stored = _stored_run(folder)
    kept = None if overwrite else stored
    settings = _settings(model, options, kept, device)
    dataset = split_dataset(prepare_dataset(source, settings.preparation), settings)
    if kept:
        _refuse_other_data(kept, dataset)

    with _sole_writer(folder):
        if _stored_run(folder) != stored:
            raise PlantModelsError(f"Another process has just started a run in {folder}. Run this again to see it.")
        if kept and kept.data["location"] != source.location:
            kept = replace(kept, data=kept.data | {"location": source.location})  # the same photos, moved
            kept.save()
        if kept and kept.finished:
            run = kept
            log.info(f"{folder} is already trained.")
        else:
            run = _train_into(folder, dataset, settings, options, kept)
        remove(folder / _CHECKPOINT)
        if figures and not (folder / "report.html").exists():
            write_report(run, folder, source.root, run.notes)
    return run


def default_folder(model: str, data_name: str, options: Mapping[str, Any]) -> Path:
    """`runs/MODEL-DATA`, and a suffix for each option that changes a setting."""
    name = f"{model}-{data_name}"
    for key, value in sorted(options.items()):
        without = {other: options[other] for other in options if other != key}
        device = backend.start()
        if key in DataOptions.__optional_keys__ or resolve(model, without, device) != resolve(model, options, device):
            name += folder_suffix([(key, value)])
    return Path("runs") / name


def _settings(model: str, options: Mapping[str, Any], stored: Run | None, device: Device | None) -> Settings:
    """A stored run keeps what was resolved for it, even on another device."""
    if stored and (model, dict(options)) == (stored.settings.model, stored.options):
        return stored.settings
    settings = resolve(model, options, device or backend.start())
    if stored and settings != stored.settings:
        asked, held = asdict(settings), asdict(stored.settings)
        differences = [
            f"\n  {name}: {held[name]} there, {asked[name]} now" for name in asked if asked[name] != held[name]
        ]
        raise PlantModelsError(
            f"{stored.folder} holds a run with other settings:{''.join(differences)}\n"
            "Name another folder with --out, or replace that run with --overwrite."
        )
    return settings


def _stored_run(folder: Path) -> Run | None:
    if (folder / "config.json").exists():
        return Run.open(folder, finished=False)
    refuse_occupied(folder, "a run")
    return None


def _refuse_other_data(stored: Run, dataset: Dataset) -> None:
    if stored.data["fingerprint"] != dataset.fingerprint:
        raise PlantModelsError(
            f"{stored.folder} holds a run on other photos or labels than {dataset.source.location} has now. "
            "Name another folder with --out, or replace that run with --overwrite."
        )


@contextmanager
def _sole_writer(folder: Path) -> Iterator[None]:
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / _LOCK, timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise PlantModelsError(
            f"Another process is training in {folder}. Wait for it, or name another --out."
        ) from None
    try:
        remove_partial_files(folder)
        yield
    finally:
        lock.release()


def _train_into(folder: Path, dataset: Dataset, settings: Settings, options: Mapping[str, Any], run: Run | None) -> Run:
    device = backend.start()
    from plant_models.architectures.networks import build_network, finish_network
    from plant_models.training.loop import fit

    notes = examine(dataset).serious
    replicas = backend.replicas()
    try:
        with replicas():
            network = build_network(settings, len(dataset.classes))
    except WeightsUnavailable:
        if run or dataset.source.location != SAMPLE or "weights" in options:
            raise
        return _train_into(folder, dataset, replace(settings, weights="random"), options, None)
    if settings.weights == "random" and architecture_of(settings.model).pretrained and "weights" not in options:
        notes.append("The ImageNet weights could not be fetched, so this run on the sample starts from random weights.")

    if run is None:
        source = dataset.source
        data = {
            "name": source.name,
            "location": source.location,
            "fingerprint": dataset.fingerprint,
            "unreadable": dataset.unreadable,
        }
        run = Run(
            folder, settings, settings.preparation, dataset.classes, dict(options), data, notes, asdict(device),
            backend.library_versions(),
        )  # fmt: skip
        for name in _RESULTS:
            remove(folder / name)
        run.save()
    _record_photos(folder, dataset)
    counts = dataset.table["split"].value_counts()
    log.info(
        f"{run.title}, {settings.precision} on {device.name}: {len(run.classes)} classes; "
        f"{counts['train']} training, {counts['val']} validation and {counts['test']} test photos."
    )
    for note in notes:
        log.warning(note)

    with replicas():
        write_table(folder / "history.csv", fit(network, dataset, settings, folder / _CHECKPOINT))
    model = finish_network(network, settings)
    with atomic(run.model_file) as partial:
        model.save(partial)
    write_scores(run, model, dataset, folder)
    return run


def _record_photos(folder: Path, dataset: Dataset) -> None:
    """The split, and for each of its rows what recognises the photo, or a copy of it, in other data."""
    write_table(folder / "split.csv", dataset.table[["path", "label", "group", "split"]])
    digests = dataset.table["digest"].to_numpy("S64")
    write_arrays(folder / "photos.npz", {"digests": digests, "hashes": dataset.hashes()[:, 0]})
