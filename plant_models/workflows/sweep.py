"""`sweep`: settings crossed with seeds and models, on one split, with an honest verdict."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from plant_models import backend
from plant_models.architectures.networks import architecture_of
from plant_models.config_files import with_config
from plant_models.console import duration, log
from plant_models.data.dataset import Dataset, prepare_dataset, split_dataset
from plant_models.data.hold_out import values_of
from plant_models.data.sources import Data, Source, read_source
from plant_models.devices import Device
from plant_models.errors import PlantModelsError
from plant_models.files import write_json, write_table
from plant_models.output_kinds import SWEEP
from plant_models.outputs import Outputs, refuse_occupied
from plant_models.registry import ModelLike
from plant_models.reporting.tables import title_of, write_held_out, write_summary
from plant_models.runs import FORMAT_VERSION, Run, is_finished, is_run, read_record
from plant_models.settings import Settings, data_options
from plant_models.training.estimate import estimate_seconds
from plant_models.training.recipes import resolve
from plant_models.workflows.cluster import Runner, runner_for
from plant_models.workflows.fitting import Fitting
from plant_models.workflows.stored_split import has_split, is_same_data, on_split_of
from plant_models.workflows.sweep_plan import Job, plan_jobs, with_own_folders
from plant_models.workflows.sweep_summary import held_out_table, result_row, summarise
from plant_models.workflows.train import train_source


@dataclass(frozen=True)
class Sweep:
    folder: Path
    title: str
    varied: list[str]
    results: pd.DataFrame  # a row for each run
    summary: pd.DataFrame  # a row for each setting
    verdict: str
    held_out: pd.DataFrame | None = None  # with `hold_out`: each setting's scores on each value, and their mean

    def run(self, name: str) -> Run:
        """The run that the `run` column of `results` names."""
        return Run.open(self.folder / "runs" / name)

    def save_summary(self) -> None:
        """Writes `summary` as .csv, .md, .tex, .png and .pdf."""
        with Outputs(self.folder, "sweep").writing() as stage:
            write_summary(self.summary, self.varied, self.title, self.verdict, stage)
            if self.held_out is not None:
                write_held_out(self.held_out, self.varied, self.title, stage)


def sweep(
    data: Data,
    out: str | Path,
    model: ModelLike | Sequence[ModelLike] | None = None,
    vary: Mapping[str, Sequence[Any]] | None = None,
    *,
    seeds: int = 3,
    folds: int = 0,
    ray: str | None = None,
    config: str | Path | None = None,
    **options: Any,
) -> Sweep:
    """Trains every combination, and writes `results.csv` and the summary. Finished runs are never repeated.

    Args:
        data: A folder, a label CSV, a zip, or "sample".
        out: The sweep's folder. A later call may add seeds, models or values to it.
        model: One model or several.
        vary: The values to try for each setting, such as `{"optimizer": ["sgd", "adam"]}`.
        seeds: Runs for each setting. They differ in starting weights and batches, not in the split.
        folds: Cross-validate with this many folds, so that every photo is tested once.
        ray: The address of a Ray cluster to run on.
        config: A TOML file of settings, or a run's `config.json`. What is varied comes before it.
        options: Settings that all runs share. `hold_out="site"` tests on each value of that column in turn.
    """
    varied = [name.replace("-", "_") for name in vary or {}]
    model, options = with_config(config, model, options, leaving_out=[*varied, "folds", "fold"])
    models = model.split(",") if isinstance(model, str) else [model] if callable(model) else model
    jobs = plan_jobs(models, vary or {}, seeds, folds, options)
    source = read_source(data, **data_options(options))
    if values := values_of(source.table):
        if folds:
            raise PlantModelsError("--hold-out and --folds each decide the test photos. Leave one out.")
        jobs = plan_jobs(models, vary or {}, seeds, len(values), options)
    folder = Path(out)
    Outputs(folder, "sweep").check(SWEEP)
    jobs = with_own_folders(jobs, folder / "runs")
    folders = {job.name: folder.absolute() / "runs" / job.name for job in jobs}

    with runner_for(ray) as runner:
        record = _record(folder, runner, {"folds": folds, **options})
        device = Device(**record["device"])
        settings = {job.name: resolve(architecture_of(job.model), job.options, device) for job in jobs}
        dataset = prepare_dataset(source, settings[jobs[0].name].preprocessing)
        stored = _run_of_each_fold(folder, dataset)
        pending = [job for job in jobs if not is_finished(folders[job.name])]
        _refuse_other_recipes(folder, {folders[name]: each for name, each in settings.items()}, adding=bool(pending))
        if unsplit := [settings[job.name] for job in pending if settings[job.name].fold not in stored]:
            _refuse_other_split(folder, dataset, unsplit[0], stored)
            for fold in range(len(values)):  # one value that cannot be held out would leave no summary
                split_dataset(dataset, replace(unsplit[0], fold=fold))
        if not (folder / "sweep.json").exists():
            with Outputs(folder, "sweep").writing() as stage:
                write_json(stage / "sweep.json", {"format_version": FORMAT_VERSION, **record})
        _announce(len(jobs), [(job, settings[job.name]) for job in pending], len(source.table), ray)
        calls = [(source, job, folders[job.name], device, stored.get(settings[job.name].fold)) for job in pending]
        errors = {}
        for done, (index, error) in enumerate(runner(_train, calls), 1):
            errors[name := pending[index].name] = str(error)
            log.info(f"Run {done} of {len(pending)}, {name}: {f'failed. {error}' if error else 'done'}")

    runs = {name: Run.open(path) for name, path in folders.items() if not errors.get(name)}
    results = pd.DataFrame([result_row(job, runs.get(job.name), errors.get(job.name, ""), values) for job in jobs])
    with Outputs(folder, "sweep").writing() as stage:
        write_table(stage / "results.csv", results)
    summary, verdict = summarise(jobs, runs)
    if summary.empty:
        error = next(filter(None, errors.values()))
        raise PlantModelsError(f"No setting finished; {folder / 'results.csv'} has the errors. The first: {error}")
    varied, held_out = list(jobs[0].varied), held_out_table(jobs, runs, values) if values else None
    made = Sweep(folder, title_of(summary), varied, results, summary, verdict, held_out)
    made.save_summary()
    return made


def _train(source: Source, job: Job, folder: Path, device: Device, split_of: Run | None) -> str:
    """Trains one run, and returns its error or nothing."""
    try:
        fitting = Fitting(architecture_of(job.model), job.options)
        train_source(source, fitting, folder, device, split_dataset, split_of=split_of)
    except Exception as error:  # whatever stops one run must not stop the rest
        return str(error) if isinstance(error, PlantModelsError) else f"{type(error).__name__}: {str(error)[:500]}"
    return ""


def _record(folder: Path, runner: Runner, options: dict[str, Any]) -> dict[str, Any]:
    """The sweep's shared options, and the device that decided its recipe when it first started."""
    if (folder / "sweep.json").exists():
        record = read_record(folder / "sweep.json")
        if record["options"] != options:
            raise PlantModelsError(
                f"{folder} holds a sweep with {record['options']}, not {options}. Name another folder with --out."
            )
        return record
    refuse_occupied(folder, "a sweep")
    ((_, device),) = runner(_device, [()])
    if isinstance(device, Exception):
        raise PlantModelsError(f"The cluster cannot run plant-models ({device}). Install it on every machine.")
    return {"options": options, "device": asdict(device)}


def _device() -> Device:
    return backend.current_device()


def _run_of_each_fold(folder: Path, dataset: Dataset) -> dict[int, Run]:
    """A stored run of each fold, whose split new runs take. A sweep without folds has only fold 0."""
    runs = (Run.open(path, finished=False) for path in sorted(folder.absolute().glob("runs/*")) if is_run(path))
    stored = {run.settings.fold: run for run in runs if has_split(run)}
    if not all(is_same_data(run, dataset) for run in stored.values()):
        raise PlantModelsError(
            f"{folder} holds a sweep on other photos or labels, or with other groups or another given split. "
            "Name another folder with --out."
        )
    return stored


def _refuse_other_split(folder: Path, dataset: Dataset, settings: Settings, stored: Mapping[int, Run]) -> None:
    """Before a split is computed: it must be possible, and new folds must fit the stored ones."""
    split_dataset(dataset, settings)
    for fold, run in stored.items():
        computed = split_dataset(dataset, replace(settings, fold=fold))
        if list(computed.table["split"] == "test") != list(on_split_of(run, dataset).table["split"] == "test"):
            raise PlantModelsError(
                f"The folds in {folder} were cut by an earlier release, and the missing ones would overlap them. "
                "Name another folder with --out."
            )


def _refuse_other_recipes(folder: Path, planned: Mapping[Path, Settings], adding: bool) -> None:
    """Runs made by another release's recipe must not be averaged with new ones."""
    for path in filter(is_run, planned):
        stored = Run.open(path, finished=False).settings
        if stored.builder_digest != planned[path].builder_digest:
            raise PlantModelsError(
                f"The code of {stored.model} has changed since {path} was trained. Name another folder with --out."
            )
        # The sample may have gone on with random weights.
        start = {name: getattr(planned[path], name) for name in ("weights", "frozen_through", "unfrozen_epochs")}
        if adding and (stored if stored.weights == start["weights"] else replace(stored, **start)) != planned[path]:
            raise PlantModelsError(
                f"{path} was trained with an earlier form of the {stored.recipe} recipe, so no run can be added to "
                f"{folder}. Name another folder with --out."
            )


def _announce(total: int, pending: list[tuple[Job, Settings]], photos: int, ray: str | None) -> None:
    if not pending:
        log.info(f"All {total} runs are finished.")
        return
    seconds = sum(
        estimate_seconds(architecture_of(model), [settings for job, settings in pending if job.model == model], photos)
        for model in {job.model for job, _ in pending}
    )
    where = "on this machine alone" if ray else "in all"
    log.info(f"{len(pending)} of {total} runs to train: roughly {duration(seconds)} {where}.")
