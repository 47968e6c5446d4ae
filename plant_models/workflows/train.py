"""`train`: from photos to a run folder."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, Unpack

from plant_models import backend
from plant_models.architectures.registry import architecture_of
from plant_models.backend import Device
from plant_models.console import log
from plant_models.data.dataset import Dataset, prepare_dataset, split_dataset
from plant_models.data.findings import examine
from plant_models.data.sources import Data, Source, read_source
from plant_models.deploy.inference import keras_network, litert_copy
from plant_models.errors import PlantModelsError, WeightsUnavailable
from plant_models.files import remove, write_arrays, write_table
from plant_models.output_kinds import REPORT, RUN_RESULTS, RUN_START
from plant_models.runs import Run
from plant_models.settings import SAMPLE, Settings, TrainOptions, data_options
from plant_models.training.recipes import check_options
from plant_models.workflows.report import write_report
from plant_models.workflows.run_folder import (
    CHECKPOINT,
    REPLACEMENT,
    default_folder,
    holds_run,
    install_replacement,
    interrupted_replacement,
    refuse_other_data,
    run_outputs,
    settings_for,
    sole_writer,
    stored_run,
)
from plant_models.workflows.scoring import write_scores
from plant_models.workflows.stored_split import given_fingerprint, has_split, on_split_of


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
        overwrite: Replace the run that `out` holds, once the new one has finished.
        figures: Draw the figures, the heatmaps and the report.
        options: Settings to change from the recipe's.

    Example:
        >>> train("sample", epochs=4).metrics.loc["test", "accuracy"]
    """
    check_options(model, options)
    source = read_source(data, **data_options(options))
    folder = Path(out) if out else default_folder(model, source.name, options)
    run = train_source(source, model, folder, options, overwrite, figures)
    litert_copy(run)  # now, while TensorFlow is loaded, so that the first prediction is fast too
    return run


def train_source(
    source: Source,
    model: str,
    folder: Path,
    options: Mapping[str, Any],
    overwrite: bool,
    figures: bool,
    device: Device | None = None,
    split_of: Run | None = None,
) -> Run:
    """`device` decides the recipe and the precision, where that is not this machine's.

    A new run takes the split of `split_of`, which must be a run on the same data.
    """
    stored = stored_run(folder, overwrite)
    replacing = overwrite and holds_run(folder)
    settings = settings_for(model, options, stored, device)
    kept = stored if stored and (stored.finished or has_split(stored)) else None
    if not (kept and kept.finished):
        outputs = run_outputs(folder)
        outputs.check(outputs.matching(RUN_RESULTS + (() if kept else RUN_START) + (REPORT if figures else ())))
    dataset = prepare_dataset(source, settings.preparation)
    if kept:
        refuse_other_data(kept, dataset)

    given = given_fingerprint(dataset)

    def split(run: Run | None) -> Dataset:
        return on_split_of(run, dataset) if run else split_dataset(dataset, settings)

    # Before the folder is made, so that photos which cannot be split leave nothing behind.
    planned = dataset if kept and kept.finished else split(kept or split_of)
    with sole_writer(folder):
        if stored_run(folder, overwrite) != stored or replacing != (overwrite and holds_run(folder)):
            raise PlantModelsError(f"Another process has just started a run in {folder}. Run this again to see it.")
        if kept and kept.data["location"] != source.location:
            kept = replace(kept, data=kept.data | {"location": source.location})  # the same photos, moved
            with run_outputs(folder).writing() as stage:
                replace(kept, folder=stage).save()
        if kept and kept.finished:
            run = kept
            log.info(f"{folder} is already trained.")
        elif replacing:
            begun = interrupted_replacement(folder, settings, dataset)
            if not (begun and begun.finished):
                _train_into(folder / REPLACEMENT, split(begun) if begun else planned, given, settings, options, begun)
            run = install_replacement(folder)
        else:
            run = _train_into(folder, planned, given, settings, options, kept)
        remove(folder / CHECKPOINT)
        if figures and not (folder / "report.html").exists():
            write_report(run, source.root)
    return run


def _train_into(
    folder: Path, dataset: Dataset, given: str, settings: Settings, options: Mapping[str, Any], run: Run | None
) -> Run:
    device = backend.start()
    from plant_models.architectures.networks import build_network, finish_network
    from plant_models.training.loop import fit

    notes = examine(dataset).serious
    replicas = backend.replicas(settings.gpus)
    try:
        with replicas():
            network = build_network(settings, len(dataset.classes))
    except WeightsUnavailable:
        if run or dataset.source.location != SAMPLE or "weights" in options:
            raise
        return _train_into(folder, dataset, given, replace(settings, weights="random"), options, None)
    if settings.weights == "random" and architecture_of(settings.model).pretrained and "weights" not in options:
        notes.append("The ImageNet weights could not be fetched, so this run on the sample starts from random weights.")

    if run is None:
        source = dataset.source
        data = {
            "name": source.name,
            "location": source.location,
            "fingerprint": dataset.fingerprint,
            "given": given,
            "unreadable": dataset.unreadable,
        }
        run = Run(
            folder, settings, settings.preparation, dataset.classes, dict(options), data, notes, asdict(device),
            backend.library_versions(),
        )  # fmt: skip
        remove(folder / CHECKPOINT)
        with run_outputs(folder).writing(outdated=["metrics.csv"], last="config.json") as stage:
            replace(run, folder=stage).save()
            _record_photos(stage, dataset)
    counts = dataset.table["split"].value_counts()
    log.info(
        f"{run.title}, {settings.precision} on {device.name}: {len(run.classes)} classes; "
        f"{counts['train']} training, {counts['val']} validation and {counts['test']} test photos."
    )
    for note in notes:
        log.warning(note)

    with replicas():
        history = fit(network, dataset, settings, folder / CHECKPOINT)
    model = finish_network(network, settings)
    with run_outputs(folder).writing(last="metrics.csv") as stage:
        staged = replace(run, folder=stage)
        write_table(stage / "history.csv", history)
        model.save(staged.model_file)
        write_scores(staged, keras_network(staged, model), dataset, stage)
    return run


def _record_photos(folder: Path, dataset: Dataset) -> None:
    """The split, and for each of its rows what recognises the photo, or a copy of it, in other data."""
    write_table(folder / "split.csv", dataset.table[["path", "label", "group", "split"]])
    digests = dataset.table["digest"].to_numpy("S64")
    write_arrays(folder / "photos.npz", {"digests": digests, "hashes": dataset.hashes()[:, 0]})
