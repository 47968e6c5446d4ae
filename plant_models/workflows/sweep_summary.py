"""From a sweep's finished runs to its tables and its verdict."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from plant_models.evaluation.comparison import mean_interval, verdict
from plant_models.runs import Run
from plant_models.workflows.sweep_plan import Job

_RECORDED = ("model", "recipe", "epochs", "image_size", "learning_rate", "precision")
_AVERAGED = ("train_accuracy", "val_accuracy", "val_loss", "accuracy", "f1", "auc", "kappa", "seconds")


def result_row(job: Job, run: Run | None, error: str) -> dict[str, Any]:
    row = job.varied | {name: job.options[name] for name in ("seed", "fold") if name in job.options}
    if run is None:
        return row | {"run": job.name, "status": "failed", "error": error}
    metrics = run.metrics
    return row | {
        "train_accuracy": metrics.loc["train", "accuracy"],
        "val_accuracy": metrics.loc["val", "accuracy"],
        "val_loss": metrics.loc["val", "loss"],
        **metrics.loc["test", ["accuracy", "f1", "auc", "kappa"]],
        "seconds": run.table("history")["seconds"].sum(),
        **{name: getattr(run.settings, name) for name in _RECORDED},
        "data": run.data["name"],
        "run": job.name,
        "status": "ok",
        "error": "",
    }


def summarise(jobs: list[Job], runs: Mapping[str, Run], results: pd.DataFrame) -> tuple[pd.DataFrame, str]:
    """A row for each setting with a whole seed finished, and the verdict on the two that did best on validation."""
    planned: dict[str, dict[int, list[Job]]] = defaultdict(lambda: defaultdict(list))
    for job in jobs:
        planned[job.setting][job.options["seed"]].append(job)
    rows, correct = {}, {}
    for setting, by_seed in planned.items():
        # A seed counts only with all its folds, so that every seed is tested on the same photos.
        whole = {seed: folds for seed, folds in by_seed.items() if all(job.name in runs for job in folds)}
        if not whole:
            continue
        correct[setting] = pd.DataFrame(
            {seed: pd.concat(correct_on_test(runs[job.name]) for job in folds) for seed, folds in whole.items()}
        ).T
        own = results[results["run"].isin([job.name for folds in whole.values() for job in folds])]
        low, high = mean_interval(
            correct[setting].to_numpy(), groups_of(runs[own["run"].iloc[0]], correct[setting].columns)
        )
        rows[setting] = {
            **next(iter(whole.values()))[0].varied,
            "runs": len(own),
            **own[list(_AVERAGED)].mean(),
            "accuracy": correct[setting].to_numpy().mean(),
            "accuracy_std": own["accuracy"].std(),
            "accuracy_low": low,
            "accuracy_high": high,
            **{name: getattr(runs[own["run"].iloc[0]].settings, name) for name in _RECORDED},
            "data": own["data"].iloc[0],
        }
    ranked = sorted(rows, key=lambda setting: (-round(rows[setting]["val_accuracy"], 6), rows[setting]["val_loss"]))
    summary = pd.DataFrame([row | {"winner": int(setting == ranked[0])} for setting, row in rows.items()])
    if len(ranked) < 2:
        return summary, "There is no second setting to compare with."
    one, other = correct[ranked[0]].align(correct[ranked[1]], join="inner")
    groups = groups_of(next(iter(runs.values())), one.columns)
    return summary, verdict(ranked[0], ranked[1], np.asarray(one), np.asarray(other), groups)


def correct_on_test(run: Run) -> pd.Series:
    tested = run.table("predictions").query("split == 'test'").set_index("path")
    return tested["label"] == tested["predicted"]


def groups_of(run: Run, paths: pd.Index) -> np.ndarray:
    return run.table("split").set_index("path")["group"][paths].to_numpy()
