"""`train`: from photos to a run folder."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from plant_models import backend
from plant_models.architectures.networks import architecture_of
from plant_models.config_files import with_config
from plant_models.console import log
from plant_models.data.dataset import Dataset, prepare_dataset
from plant_models.data.sources import Data, Source, read_sources
from plant_models.data.stream import Photos
from plant_models.deploy.inference import litert_copy
from plant_models.deploy.keras_runtime import keeping_trained_model
from plant_models.devices import Device
from plant_models.errors import PlantModelsError, require_packages
from plant_models.output_kinds import REPORT, RUN_RESULTS, RUN_START
from plant_models.registry import ModelLike
from plant_models.runs import Run, RunLike
from plant_models.settings import Settings, data_options
from plant_models.training.recipes import resolve
from plant_models.workflows.fitting import Fitting
from plant_models.workflows.origins import Origins
from plant_models.workflows.report import write_report
from plant_models.workflows.run_folder import (
    REPLACEMENT,
    default_folder,
    holds_run,
    install_replacement,
    interrupted_replacement,
    refuse_other_data,
    remove_checkpoints,
    run_outputs,
    settings_for,
    sole_writer,
    stored_run,
)
from plant_models.workflows.split_plan import plan_split
from plant_models.workflows.stored_split import given_fingerprint, has_split, on_split_of


def train(
    data: Data | Sequence[Data],
    model: ModelLike | None = None,
    out: str | Path | None = None,
    *,
    overwrite: bool = False,
    figures: bool = True,
    config: str | Path | None = None,
    callbacks: Sequence[Any] = (),
    tensorboard: bool = False,
    finish: bool = False,
    start_from: RunLike | None = None,
    teacher: RunLike | None = None,
    unlabelled: Photos | None = None,
    **options: Any,
) -> Run:
    """Trains `model` on `data`. The same call again resumes the run or, if it is finished, returns it.

    Args:
        data: A folder, a label CSV, a zip, or "sample". Or a list of those, which are also scored apart.
        model: A name from the registry ("plantxvit" by default), "FILE.py:FUNCTION", or such a function.
        out: The run folder. The default is `runs/MODEL-DATA`, with a suffix for each changed setting.
        overwrite: Replace the run that `out` holds, once the new one has finished.
        figures: Draw the figures, the heatmaps and the report.
        config: A TOML file of settings, or a run's `config.json`, which repeats that run.
        callbacks: Keras callbacks. They see every step and epoch, and may stop training.
        tensorboard: Write TensorBoard's logs to `tensorboard/` in the run's folder.
        finish: Train a stopped run no further, and keep its best epoch so far.
        start_from: An earlier run whose model trains on, and whose split is kept. It is `--from` on the command line.
        teacher: A run whose judgement the model learns, on the training photos and on `unlabelled`.
        unlabelled: Photos, or folders of them, from where the model will be used. Without a teacher, the model
            learns from its own surest guesses for them.
        options: Settings to change from the recipe's or the config's, by their names in `settings.py`.

    Example:
        >>> train("sample", epochs=4).metrics.loc["test", "accuracy"]
    """
    origins = Origins.open(start_from, teacher, unlabelled)
    model, options = with_config(config, origins.model(model), options)
    options = origins.options(options)
    architecture, device = architecture_of(model), backend.current_device()
    require_packages(["tensorboard"] if tensorboard else [])
    source = origins.spelt_as_before(read_sources(data, **data_options(options)))
    folder = Path(out or f"{default_folder(architecture, source.name, options)}{origins.folder_suffix}")
    if any(folder.resolve() == run.folder.resolve() for run in origins.runs):
        raise PlantModelsError(f"{folder} is the run to learn from, and is kept. Name another folder with --out.")
    logs = folder / "tensorboard" if tensorboard else None
    fitting = Fitting(architecture, options, callbacks, logs, finish, origins)
    plan = partial(plan_split, earlier=origins.runs)
    with keeping_trained_model():
        run = train_source(source, fitting, folder, device, plan, overwrite=overwrite, figures=figures)
        litert_copy(run)  # now, while TensorFlow is loaded, so that the first prediction is fast too
    return run


def train_source(
    source: Source,
    fitting: Fitting,
    folder: Path,
    device: Device,
    plan: Callable[[Dataset, Settings], Dataset],
    *,
    overwrite: bool = False,
    figures: bool = False,
    split_of: Run | None = None,
) -> Run:
    """`device` decides the recipe and the precision. In a sweep it may be another machine's.

    A new run takes the split of `split_of`, which must be a run on the same data, or else that of `plan`.
    """
    stored = stored_run(folder, overwrite)
    replacing = overwrite and holds_run(folder)
    settings = settings_for(fitting.architecture, fitting.options, stored, device)
    kept = stored if stored and (stored.finished or has_split(stored)) else None
    if fitting.finish and not (kept or replacing):
        raise PlantModelsError(f"{folder} holds no stopped run. Give --finish with the command that started the run.")
    if not (kept and kept.finished):
        outputs = run_outputs(folder)
        outputs.check(outputs.matching(RUN_RESULTS + (() if kept else RUN_START) + (REPORT if figures else ())))
    dataset = prepare_dataset(source, settings.preprocessing)
    if kept:
        refuse_other_data(kept, dataset, fitting.origins.record)

    given = given_fingerprint(dataset)

    def split(run: Run | None) -> Dataset:
        return on_split_of(run, dataset) if run else plan(dataset, settings)

    # Before the folder is made, so that photos which cannot be split leave nothing behind.
    planned = dataset if kept and kept.finished else split(kept or split_of)
    if not kept and planned.table["fold"].all():
        settings = resolve(fitting.architecture, fitting.options, device, small_set=True)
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
            begun = interrupted_replacement(folder, settings, dataset, fitting.origins.record)
            if not (begun and begun.finished):
                fitting.into(folder / REPLACEMENT, split(begun) if begun else planned, given, settings, begun)
            run = install_replacement(folder)
        else:
            run = fitting.into(folder, planned, given, settings, kept)
        remove_checkpoints(folder)
        if figures and not (folder / "report.html").exists():
            write_report(run, source.root)
    return run
