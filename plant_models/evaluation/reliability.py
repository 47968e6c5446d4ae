"""How well confidence matches accuracy, and what `unsure` does to it."""

from collections.abc import Iterable

import numpy as np
from scipy.special import softmax

from plant_models.evaluation.intervals import bootstrap_interval, bootstrap_weights, group_numbers
from plant_models.tasks import Task

BINS = 10


def unscaled(probabilities: np.ndarray, temperature: float) -> np.ndarray:
    """A softmax's probabilities as they were before temperature scaling."""
    return softmax(np.log(probabilities.clip(1e-300)) * temperature, axis=-1)


def confidence_bins(confidence: np.ndarray) -> np.ndarray:
    return (confidence * BINS).astype(int).clip(max=BINS - 1)


def calibration_error(
    correct: np.ndarray, confidence: np.ndarray, groups: np.ndarray | None = None
) -> tuple[float, float, float]:
    """The expected gap between confidence and accuracy, with its 95% interval."""
    bins, gaps = confidence_bins(confidence), confidence - correct

    def error(weights: np.ndarray) -> float:
        return np.abs(np.bincount(bins, weights * gaps)).sum() / weights.sum()

    found, numbers = error(np.ones(len(correct))), group_numbers(groups, len(correct))
    resampled = np.array([error(weights) for weights in bootstrap_weights(np.zeros(len(correct), int), numbers)])
    # Resampling adds noise, and noise only raises a sum of gaps, so the interval is moved back around the estimate.
    return found, *bootstrap_interval(found, (found + resampled - resampled.mean()).clip(0, 1), (0, 1), numbers)


def reliability_metrics(
    task: Task, labels: Iterable[str], logits: np.ndarray, unsure: np.ndarray, temperature: float, groups: np.ndarray
) -> dict[str, float]:
    """One row of `calibration.csv`."""
    before, after = task.probabilities(logits), task.probabilities(logits / temperature)
    row = {"n": len(logits), "temperature": temperature}
    row["loss_before"] = task.losses(task.targets(labels), before).mean()
    for name, values in (("ece_before", before), ("ece", after)):
        errors = calibration_error(task.correct(labels, values), task.confidence(values), groups)
        row[name], row[f"{name}_low"], row[f"{name}_high"] = errors
    return row | answered_metrics(task.correct(labels, after), unsure)


def answered_metrics(correct: np.ndarray, unsure: np.ndarray) -> dict[str, float]:
    return {"unsure": unsure.mean(), "accuracy_when_sure": np.nan if unsure.all() else correct[~unsure].mean()}
