"""Finished runs side by side on the test photos that they share: the table and verdict of `sweep` and `compare`."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any

import numpy as np
import pandas as pd

from plant_models.data.near_duplicates import connect, pairs_sharing
from plant_models.data.splits import SHARES
from plant_models.errors import PlantModelsError
from plant_models.evaluation.comparison import mean_interval, verdict
from plant_models.evaluation.metrics import split_metrics
from plant_models.reporting.tables import METRICS, setting_name
from plant_models.runs import Run

_RECORDED = ("model", "recipe", "epochs", "image_size", "learning_rate", "precision")
# `precision` alone is the setting, float32 or mixed.
_TEST_COLUMNS = {"macro_precision": "precision"}
_OF_ONE_TASK = ("photo_f1", "photo_f1_several", "quadratic_kappa", "mean_error", "within_one")


@dataclass(frozen=True)
class Contender:
    """A row of the table: runs that differ only in seed or fold."""

    varied: dict[str, Any]
    runs: list[Run]

    @cached_property
    def tested(self) -> list[pd.DataFrame]:
        """Each run's test photos."""
        return [tested_photos(run) for run in self.runs]

    @cached_property
    def by_seed(self) -> list[pd.DataFrame]:
        """Each seed's test photos, over all its folds."""
        folds = defaultdict(list)
        for run, photos in zip(self.runs, self.tested, strict=True):
            folds[run.settings.seed].append(photos)
        return [_by_content(pd.concat(folds[seed])) for seed in sorted(folds)]

    def correct(self, photos: pd.Index) -> np.ndarray:
        """(seed, photo)"""
        return np.stack([tested["correct"][photos] for tested in self.by_seed])


def tested_photos(run: Run) -> pd.DataFrame:
    """The test rows of `predictions.csv`, with `digest`, `group` and `correct`."""
    photos, predictions = run.photos_in("test"), run.table("predictions")
    columns = ["path", "predicted", *run.task.probability_columns]
    if not set(columns) <= set(predictions) or not photos["path"].isin(predictions["path"]).all():
        raise PlantModelsError(
            f"{run.folder / 'predictions.csv'} is damaged. Restore it, or train again with --overwrite."
        )
    tested = photos.merge(predictions[columns].drop_duplicates("path"), on="path")
    return tested.assign(correct=tested["label"] == tested["predicted"])


def shared_photos(contenders: Sequence[Contender]) -> pd.Index:
    """The photos that every seed of every contender was tested on."""
    return reduce(pd.Index.intersection, (photos.index for each in contenders for photos in each.by_seed))


def summarise_contenders(contenders: Sequence[Contender]) -> tuple[pd.DataFrame, str]:
    """A row for each, on the test photos that all share, and the verdict on the two that did best on validation."""
    shared = shared_photos(contenders)
    # Photos belong together if they do for any contender.
    pairs = [pair for each in contenders for pair in pairs_sharing(each.by_seed[0]["group"][shared].to_numpy())]
    groups = connect(len(shared), pairs)
    summary = pd.DataFrame([_summary_row(each, shared, groups) for each in contenders])
    # A setting that some rows lack would turn the others' whole numbers into decimals.
    for name in contenders[0].varied:
        if summary[name].hasnans:
            summary[name] = pd.Series([each.varied[name] for each in contenders], dtype=object)
    validated = not summary["val_accuracy"].hasnans
    by = ["val_accuracy", "val_loss"] if validated else ["accuracy", "loss"]
    ranked = summary.round({by[0]: 6}).sort_values(by, ascending=[False, True]).index
    summary["winner"] = (summary.index == ranked[0]).astype(int)
    if len(ranked) < 2:
        return summary, "There is no second setting to compare with."
    one, other = (contenders[index] for index in ranked[:2])
    names = setting_name(one.varied), setting_name(other.varied)
    return summary, verdict(*names, one.correct(shared), other.correct(shared), groups, validated)


def _summary_row(contender: Contender, shared: pd.Index, groups: np.ndarray) -> dict[str, Any]:
    scores = []
    for run, tested in zip(contender.runs, contender.tested, strict=True):
        if len(kept := tested[_by_content(tested).index.isin(shared)]):
            scores.append(scores_of(run, kept if len(kept) < len(tested) else None))
    correct = contender.correct(shared)
    low, high = mean_interval(correct, groups)
    return {
        **contender.varied,
        **mean_and_deviation(pd.DataFrame(scores)),
        "photos": len(shared),
        "accuracy": correct.mean(),  # over folds of unequal size, each photo counts once
        "accuracy_low": low,
        "accuracy_high": high,
        **recorded(contender.runs[0]),
    }


def mean_and_deviation(scores: pd.DataFrame) -> dict[str, float]:
    return {"runs": len(scores), **scores.mean(), **scores[list(METRICS)].std().add_suffix("_std")}


def scores_of(run: Run, photos: pd.DataFrame | None = None) -> dict[str, float]:
    """The test scores are on `photos`, or else on all its test photos."""
    metrics = run.metrics.reindex(list(SHARES))  # a cross-validated run has no validation part
    test = metrics.loc["test"]
    if photos is not None:
        test = split_metrics(run.task, photos["label"], photos[run.task.probability_columns].to_numpy())
    return {
        "train_accuracy": metrics.loc["train", "accuracy"],
        "val_accuracy": metrics.loc["val", "accuracy"],
        "val_loss": metrics.loc["val", "loss"],
        **{name: test[_TEST_COLUMNS.get(name, name)] for name in METRICS},
        **{name: test[name] for name in _OF_ONE_TASK if name in test},
        "seconds": run.table("history")["seconds"].sum(),
    }


def recorded(run: Run) -> dict[str, Any]:
    return {name: getattr(run.settings, name) for name in _RECORDED} | {"data": run.data["name"]}


def _by_content(photos: pd.DataFrame) -> pd.DataFrame:
    """Indexed by digest, with a number that tells identical files apart."""
    ordered = photos.reset_index(drop=True)
    repeat = ordered.sort_values(["label", "path"]).groupby("digest").cumcount().sort_index()
    return ordered.set_axis(ordered["digest"].to_numpy(object) + "/" + repeat.to_numpy(str).astype(object))
