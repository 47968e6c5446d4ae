"""From a sweep's finished runs to its tables and its verdict."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from plant_models.runs import Run
from plant_models.workflows.contenders import Contender, mean_and_deviation, recorded, scores_of, summarise_contenders
from plant_models.workflows.sweep_plan import Job


def result_row(job: Job, run: Run | None, error: str, held_out: Sequence[str] = ()) -> dict[str, Any]:
    row = job.varied | {name: job.options[name] for name in ("seed", "fold") if name in job.options}
    if held_out:
        row["held_out"] = held_out[job.options["fold"]]
    if run is None:
        return row | {"run": job.name, "status": "failed", "error": error}
    return row | scores_of(run) | recorded(run) | {"run": job.name, "status": "ok", "error": ""}


def summarise(jobs: list[Job], runs: Mapping[str, Run]) -> tuple[pd.DataFrame, str]:
    """A sweep's summary: a row for each setting with a whole seed finished."""
    contenders = _whole_seeds(jobs, runs)
    return summarise_contenders(contenders) if contenders else (pd.DataFrame(), "")


def held_out_table(jobs: list[Job], runs: Mapping[str, Run], values: Sequence[str]) -> pd.DataFrame:
    """For each setting, a row for each held-out value and one for their mean. The SD is over the seeds."""
    rows = []
    for each in _whole_seeds(jobs, runs):
        scores = pd.DataFrame([scores_of(run) | {"photos": run.metrics.loc["test", "n"]} for run in each.runs])
        for fold, own in scores.groupby(pd.Series([run.settings.fold for run in each.runs])):
            rows.append(each.varied | {"held_out": values[fold]} | mean_and_deviation(own))
        means = scores.groupby(pd.Series([run.settings.seed for run in each.runs])).mean()
        totals = {"runs": len(scores), "photos": len(each.by_seed[0])}
        rows.append(each.varied | {"held_out": f"Mean of {len(values)}"} | mean_and_deviation(means) | totals)
    return pd.DataFrame(rows).rename(columns={"photos": "test_photos"})


def _whole_seeds(jobs: list[Job], runs: Mapping[str, Run]) -> list[Contender]:
    """A seed counts only with all its folds, so that every seed is tested on the same photos."""
    broken = {(job.setting, job.options["seed"]) for job in jobs if job.name not in runs}
    contenders = {job.setting: Contender(job.varied, []) for job in jobs}
    for job in jobs:
        if (job.setting, job.options["seed"]) not in broken:
            contenders[job.setting].runs.append(runs[job.name])
    return [each for each in contenders.values() if each.runs]
