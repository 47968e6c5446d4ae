"""How well confidence matches accuracy, and what `unsure` does to it."""

import numpy as np

from plant_models.evaluation.intervals import bootstrap_weights
from plant_models.evaluation.metrics import losses, softmax

BINS = 10


def unscaled(probabilities: np.ndarray, temperature: float) -> np.ndarray:
    """The probabilities as they were before temperature scaling."""
    return softmax(np.log(probabilities.clip(1e-300)) * temperature)


def confidence_bins(confidence: np.ndarray) -> np.ndarray:
    return (confidence * BINS).astype(int).clip(max=BINS - 1)


def calibration_error(labels: np.ndarray, probabilities: np.ndarray) -> tuple[float, float, float]:
    """The expected gap between confidence and accuracy, with its 95% interval."""
    confidence = probabilities.max(axis=1)
    bins, gaps = confidence_bins(confidence), confidence - (probabilities.argmax(axis=1) == labels)

    def error(weights: np.ndarray) -> float:
        return np.abs(np.bincount(bins, weights * gaps)).sum() / len(labels)

    found, resampled = error(np.ones(len(labels))), np.array([error(each) for each in bootstrap_weights(labels)])
    # Resampling adds noise, and noise only raises a sum of gaps, so the interval is moved back around the estimate.
    low, high = (found + np.quantile(resampled - resampled.mean(), [0.025, 0.975])).clip(0, 1)
    return found, low, high


def reliability_metrics(
    labels: np.ndarray, probabilities: np.ndarray, unsure: np.ndarray, temperature: float
) -> dict[str, float]:
    """One row of `calibration.csv`."""
    before = unscaled(probabilities, temperature)
    row = {"n": len(labels), "temperature": temperature, "loss_before": losses(labels, before).mean()}
    for name, values in (("ece_before", before), ("ece", probabilities)):
        row |= dict(zip((name, f"{name}_low", f"{name}_high"), calibration_error(labels, values), strict=True))
    return row | answered_metrics(labels == probabilities.argmax(axis=1), unsure)


def answered_metrics(correct: np.ndarray, unsure: np.ndarray) -> dict[str, float]:
    return {"unsure": unsure.mean(), "accuracy_when_sure": np.nan if unsure.all() else correct[~unsure].mean()}
