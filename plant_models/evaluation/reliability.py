"""How well confidence matches accuracy, and what `unsure` does to it."""

import numpy as np

from plant_models.evaluation.intervals import bootstrap_interval, bootstrap_weights, group_numbers
from plant_models.evaluation.metrics import losses, softmax

BINS = 10


def unscaled(probabilities: np.ndarray, temperature: float) -> np.ndarray:
    """The probabilities as they were before temperature scaling."""
    return softmax(np.log(probabilities.clip(1e-300)) * temperature)


def confidence_bins(confidence: np.ndarray) -> np.ndarray:
    return (confidence * BINS).astype(int).clip(max=BINS - 1)


def calibration_error(
    labels: np.ndarray, probabilities: np.ndarray, groups: np.ndarray | None = None
) -> tuple[float, float, float]:
    """The expected gap between confidence and accuracy, with its 95% interval."""
    confidence = probabilities.max(axis=1)
    bins, gaps = confidence_bins(confidence), confidence - (probabilities.argmax(axis=1) == labels)

    def error(weights: np.ndarray) -> float:
        return np.abs(np.bincount(bins, weights * gaps)).sum() / weights.sum()

    found, numbers = error(np.ones(len(labels))), group_numbers(groups, len(labels))
    resampled = np.array([error(weights) for weights in bootstrap_weights(labels, numbers)])
    # Resampling adds noise, and noise only raises a sum of gaps, so the interval is moved back around the estimate.
    return found, *bootstrap_interval(found, (found + resampled - resampled.mean()).clip(0, 1), (0, 1), numbers)


def reliability_metrics(
    labels: np.ndarray, probabilities: np.ndarray, unsure: np.ndarray, temperature: float, groups: np.ndarray
) -> dict[str, float]:
    """One row of `calibration.csv`."""
    before = unscaled(probabilities, temperature)
    row = {"n": len(labels), "temperature": temperature, "loss_before": losses(labels, before).mean()}
    for name, values in (("ece_before", before), ("ece", probabilities)):
        row[name], row[f"{name}_low"], row[f"{name}_high"] = calibration_error(labels, values, groups)
    return row | answered_metrics(labels == probabilities.argmax(axis=1), unsure)


def answered_metrics(correct: np.ndarray, unsure: np.ndarray) -> dict[str, float]:
    return {"unsure": unsure.mean(), "accuracy_when_sure": np.nan if unsure.all() else correct[~unsure].mean()}
