"""From a sweep's finished runs to its tables and its verdict."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from plant_models.runs import Run
from plant_models.workflows.contenders import Contender, recorded, scores_of, summarise_contenders
from plant_models.workflows.sweep_plan import Job


def result_row(job: Job, run: Run | None, error: str) -> dict[str, Any]:
    row = job.varied | {name: job.options[name] for name in ("seed", "fold") if name in job.options}
    if run is None:
        return row | {"run": job.name, "status": "failed", "error": error}
    return row | scores_of(run) | recorded(run) | {"run": job.name, "status": "ok", "error": ""}


def summarise(jobs: list[Job], runs: Mapping[str, Run]) -> tuple[pd.DataFrame, str]:
    """A sweep's summary: a row for each setting with a whole seed finished."""
    contenders = _whole_seeds(jobs, runs)
    return summarise_contenders(contenders) if contenders else (pd.DataFrame(), "")


def _whole_seeds(jobs: list[Job], runs: Mapping[str, Run]) -> list[Contender]:
    """A seed counts only with all its folds, so that every seed is tested on the same photos."""
    broken = {(job.setting, job.options["seed"]) for job in jobs if job.name not in runs}
    contenders = {job.setting: Contender(job.varied, []) for job in jobs}
    for job in jobs:
        if (job.setting, job.options["seed"]) not in broken:
            contenders[job.setting].runs.append(runs[job.name])
    return [each for each in contenders.values() if each.runs]
