"""The papers' metrics and each task's own, with 95% intervals."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from plant_models.evaluation.intervals import bootstrap_interval, bootstrap_weights, group_numbers, share_interval
from plant_models.tasks import Grade, MultiLabel, Task

_AVERAGED = ("precision", "recall", "f1", "auc")


def split_metrics(
    task: Task, labels: Iterable[str], probabilities: np.ndarray, groups: np.ndarray | None = None
) -> dict[str, float]:
    """One row of `metrics.csv`: macro averages, then weighted ones, then intervals."""
    scorer, numbers = _Scorer(task, labels, probabilities), group_numbers(groups, len(probabilities))
    row = {"n": len(probabilities), **scorer.overall(np.ones(len(probabilities)))}
    resampled = pd.DataFrame([scorer.overall(weights) for weights in bootstrap_weights(scorer.strata, numbers)])
    # A loss has no upper bound, so that of a blind guess stands in for one.
    bounds = {"loss": (0, row["loss"] + np.log(task.output_count)), "mean_error": (0, task.output_count - 1)}
    for name in (name for name in resampled if not name.endswith("_weighted")):
        limits = bounds.get(name, (-1 if "kappa" in name else 0, 1))
        row[f"{name}_low"], row[f"{name}_high"] = (
            share_interval(scorer.correct, numbers)
            if name == "accuracy"
            else bootstrap_interval(row[name], resampled[name].to_numpy(), limits, numbers)
        )
    return row


def class_metrics(
    task: Task, labels: Iterable[str], probabilities: np.ndarray, groups: np.ndarray | None = None
) -> pd.DataFrame:
    scorer, numbers = _Scorer(task, labels, probabilities), group_numbers(groups, len(probabilities))
    table = pd.DataFrame({"class": task.classes, **scorer.by_class(np.ones(len(probabilities)))})
    table["n"] = table["n"].astype(int)
    table[["recall_low", "recall_high"]] = [
        share_interval(chosen[has], numbers[has]) for has, chosen in zip(scorer.truth.T, scorer.chosen.T, strict=True)
    ]
    table.loc[table["n"] == 0, ["recall", "f1"]] = np.nan
    if isinstance(task, MultiLabel):
        table["threshold"] = np.where(task.diseases, task.thresholds, np.nan)
    return table.drop(columns="predicted")


class _Scorer:
    """Metrics under a weight for each photo. Sorting once makes a thousand resamples cheap."""

    def __init__(self, task: Task, labels: Iterable[str], probabilities: np.ndarray) -> None:
        labels = list(labels)
        self.task, self.strata = task, np.unique(labels, return_inverse=True)[1]
        self.truth, self.chosen = task.presence(labels), task.chosen(probabilities)
        self.correct = (self.truth == self.chosen).all(axis=1)
        self.counted = np.hstack([self.truth, self.chosen, self.truth & self.chosen]).astype(float)
        self.losses = task.losses(task.targets(labels), probabilities)
        self.order = np.argsort(probabilities.T, axis=1)
        # For each class: its photos, and the span of places in the sorted scores that tie with each.
        self.ranks = []
        for index, scores in enumerate(probabilities.T):
            members, ranked = np.flatnonzero(self.truth[:, index]), scores[self.order[index]]
            spans = [np.searchsorted(ranked, scores[members], side) for side in ("left", "right")]
            self.ranks.append((members, *spans))

    def by_class(self, weights: np.ndarray) -> dict[str, np.ndarray]:
        n, predicted, hits = np.split(weights @ self.counted, 3)
        total = weights.sum()
        return {
            "n": n,
            "predicted": predicted,
            "precision": hits / predicted.clip(1),
            "recall": hits / n.clip(1),
            "f1": 2 * hits / (n + predicted).clip(1),
            "auc": np.array([self._auc(index, weights, positives, total) for index, positives in enumerate(n)]),
        }

    def overall(self, weights: np.ndarray) -> dict[str, float]:
        each, total = self.by_class(weights), weights.sum()
        n, predicted = each["n"], each["predicted"]
        # Agreement on each photo and class. With one label a photo, this is Cohen's kappa of the labels.
        missed = (n + predicted - 2 * each["recall"] * n).sum()
        by_chance = (n + predicted - 2 * n * predicted / total).sum()
        # A class that the photos lack has no recall to average.
        held = n > 0
        return {
            "loss": weights @ self.losses / total,
            "accuracy": weights @ self.correct / total,
            **{name: each[name][held].mean() for name in _AVERAGED},
            "kappa": _kappa(missed, by_chance),
            **{f"{name}_weighted": each[name][held] @ n[held] / n.sum() for name in _AVERAGED},
            **(self._by_photo(weights) if isinstance(self.task, MultiLabel) else {}),
            **(self._by_distance(weights, n, predicted) if isinstance(self.task, Grade) else {}),
        }

    def _by_photo(self, weights: np.ndarray) -> dict[str, float]:
        given, named, hits = (part.sum(axis=1) for part in np.split(self.counted, 3, axis=1))
        f1, several = 2 * hits / (given + named), weights * (given > 1)
        return {
            "photo_f1": np.average(f1, weights=weights),
            "photo_f1_several": np.average(f1, weights=several) if several.any() else np.nan,
        }

    def _by_distance(self, weights: np.ndarray, n: np.ndarray, predicted: np.ndarray) -> dict[str, float]:
        steps, places = np.abs(self.truth.argmax(axis=1) - self.chosen.argmax(axis=1)), np.arange(len(n))
        by_chance = n @ (places[:, None] - places) ** 2 @ predicted / weights.sum()
        return {
            "quadratic_kappa": _kappa(weights @ steps**2, by_chance),
            "mean_error": np.average(steps, weights=weights),
            "within_one": np.average(steps <= 1, weights=weights),
        }

    def _auc(self, index: int, weights: np.ndarray, positives: float, total: float) -> float:
        """One class against the rest, from the rank sum."""
        if positives in (0, total):
            return np.nan
        members, first, last = self.ranks[index]
        below = np.concatenate([[0], np.cumsum(weights[self.order[index]])])
        rank_sum = weights[members] @ (below[first] + below[last]) / 2
        return (rank_sum - positives**2 / 2) / (positives * (total - positives))


def _kappa(disagreement: float, by_chance: float) -> float:
    return 1 - disagreement / by_chance if by_chance > 0 else np.nan
