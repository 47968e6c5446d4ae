"""The papers' metrics, with 95% intervals."""

import numpy as np
import pandas as pd
from scipy import special

from plant_models.evaluation.intervals import bootstrap_interval, bootstrap_weights, group_numbers, share_interval

_HEADLINE = ("loss", "accuracy", "precision", "recall", "f1", "auc", "kappa")
_AVERAGED = ("precision", "recall", "f1", "auc")


def softmax(logits: np.ndarray) -> np.ndarray:
    return special.softmax(logits.astype(np.float64), axis=-1)


def losses(labels: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """Each photo's cross-entropy."""
    return -np.log(probabilities[np.arange(len(labels)), labels].clip(1e-15))


def split_metrics(labels: np.ndarray, probabilities: np.ndarray, groups: np.ndarray | None = None) -> dict[str, float]:
    """One row of `metrics.csv`: macro averages, then weighted ones, then intervals."""
    scorer, numbers = _Scorer(labels, probabilities), group_numbers(groups, len(labels))
    row = {"n": len(labels), **scorer.overall(np.ones(len(labels)))}
    resampled = pd.DataFrame([scorer.overall(weights) for weights in bootstrap_weights(labels, numbers)])
    # A loss has no upper bound, so that of a blind guess stands in for one.
    bounds = {"loss": (0, row["loss"] + np.log(scorer.class_count)), "kappa": (-1, 1)}
    for name in _HEADLINE:
        row[f"{name}_low"], row[f"{name}_high"] = (
            share_interval(labels == scorer.predicted, numbers)
            if name == "accuracy"
            else bootstrap_interval(row[name], resampled[name].to_numpy(), bounds.get(name, (0, 1)), numbers)
        )
    return row


def class_metrics(
    labels: np.ndarray, probabilities: np.ndarray, classes: list[str], groups: np.ndarray | None = None
) -> pd.DataFrame:
    scorer, numbers = _Scorer(labels, probabilities), group_numbers(groups, len(labels))
    table = pd.DataFrame({"class": classes, **scorer.by_class(np.ones(len(labels)))})
    table["n"] = table["n"].astype(int)
    table[["recall_low", "recall_high"]] = [
        share_interval(scorer.predicted[labels == index] == index, numbers[labels == index]) for index in table.index
    ]
    table.loc[table["n"] == 0, ["recall", "f1"]] = np.nan
    return table.drop(columns="predicted")


class _Scorer:
    """Metrics under a weight for each photo. Sorting once makes a thousand resamples cheap."""

    def __init__(self, labels: np.ndarray, probabilities: np.ndarray) -> None:
        self.labels = labels
        self.class_count = probabilities.shape[1]
        self.predicted = probabilities.argmax(axis=1)
        self.losses = losses(labels, probabilities)
        self.order = np.argsort(probabilities.T, axis=1)
        # For each class: its photos, and the span of places in the sorted scores that tie with each.
        self.ranks = []
        for index, scores in enumerate(probabilities.T):
            members, ranked = np.flatnonzero(labels == index), scores[self.order[index]]
            spans = [np.searchsorted(ranked, scores[members], side) for side in ("left", "right")]
            self.ranks.append((members, *spans))

    def by_class(self, weights: np.ndarray) -> dict[str, np.ndarray]:
        n = np.bincount(self.labels, weights, self.class_count)
        predicted = np.bincount(self.predicted, weights, self.class_count)
        hits = np.bincount(self.labels, weights * (self.labels == self.predicted), self.class_count)
        return {
            "n": n,
            "predicted": predicted,
            "precision": hits / predicted.clip(1),
            "recall": hits / n.clip(1),
            "f1": 2 * hits / (n + predicted).clip(1),
            "auc": np.array([self._auc(index, weights, n[index], n.sum()) for index in range(self.class_count)]),
        }

    def overall(self, weights: np.ndarray) -> dict[str, float]:
        each = self.by_class(weights)
        n, total = each["n"], each["n"].sum()
        accuracy, chance = each["recall"] @ n / total, n @ each["predicted"] / total**2
        # A class that the photos lack has no recall to average.
        held = n > 0
        return {
            "loss": weights @ self.losses / total,
            "accuracy": accuracy,
            **{name: each[name][held].mean() for name in _AVERAGED},
            "kappa": (accuracy - chance) / (1 - chance) if chance < 1 else np.nan,
            **{f"{name}_weighted": each[name][held] @ n[held] / total for name in _AVERAGED},
        }

    def _auc(self, index: int, weights: np.ndarray, positives: float, total: float) -> float:
        """One class against the rest, from the rank sum."""
        if positives in (0, total):
            return np.nan
        members, first, last = self.ranks[index]
        below = np.concatenate([[0], np.cumsum(weights[self.order[index]])])
        rank_sum = weights[members] @ (below[first] + below[last]) / 2
        return (rank_sum - positives**2 / 2) / (positives * (total - positives))
