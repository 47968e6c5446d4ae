"""Confidence that means something: a temperature for the logits, and a distance from the training photos."""

from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from plant_models.evaluation.metrics import softmax
from plant_models.runs import Run

# Below this, the best class is too close to the others to call.
LEAST_CONFIDENCE = 0.6
# The share of validation photos that lie within the distance limit.
FAMILIAR_SHARE = 0.975
# Keeps directions in which the training photos hardly vary from ruling the distance.
_SHRINKAGE = 0.05
_TEMPERATURES = np.geomspace(0.05, 20, 601)


@dataclass(frozen=True)
class Calibration:
    """The distance is Mahalanobis's, squared, to the nearest class (Lee et al., 2018), on pooled features."""

    temperature: np.ndarray
    mean: np.ndarray
    deviation: np.ndarray
    whitening: np.ndarray
    centres: np.ndarray  # a column for each class, whitened
    limit: np.ndarray

    @classmethod
    def fit(cls, logits: np.ndarray, features: np.ndarray, labels: np.ndarray, parts: np.ndarray) -> "Calibration":
        """Training photos give the classes' shape, and validation photos the temperature and the limit."""
        train, val = parts == "train", parts == "val"
        known, classes = features[train].astype(np.float64), labels[train]
        mean, deviation = known.mean(axis=0), known.std(axis=0)
        deviation += 0.05 * deviation.mean() + 1e-6
        known = (known - mean) / deviation
        centres = np.stack([known[classes == index].mean(axis=0) for index in range(logits.shape[1])])
        known -= centres[classes]
        variances, axes = np.linalg.eigh(known.T @ known / len(known))
        whitening = axes / np.sqrt(variances + _SHRINKAGE)
        parameters = fit_temperature(logits[val], labels[val]), mean, deviation, whitening, (centres @ whitening).T, 1
        unlimited = cls(*(np.asarray(parameter, np.float32) for parameter in parameters))
        # A new photo exceeds the k-th of n distances with a chance of 1 - k / (n + 1).
        limit = np.quantile(unlimited.distance(features[val]), FAMILIAR_SHARE, method="weibull")
        return replace(unlimited, limit=np.asarray(max(limit, 1e-6), np.float32))

    @classmethod
    def of(cls, run: Run) -> "Calibration | None":
        return cls(**run.arrays("calibration")) if run.calibrated else None

    def arrays(self) -> dict[str, np.ndarray]:
        return asdict(self)

    def distance(self, features: Any, ops: Any = np) -> Any:
        """1 is the limit."""
        whitened = _product((features - self.mean) / self.deviation, self.whitening, ops)
        nearest = ops.min((self.centres**2).sum(axis=0) - 2 * _product(whitened, self.centres, ops), axis=-1)
        return (ops.sum(whitened * whitened, axis=-1) + nearest) / self.limit


def _product(rows: Any, matrix: np.ndarray, ops: Any) -> Any:
    # For one batch, BLAS would wake its threads, which then spin on the cores that the network needs.
    return np.einsum("pi,ij->pj", rows, matrix) if ops is np and len(rows) <= 64 else ops.matmul(rows, matrix)


def temperature_of(calibration: Calibration | None) -> float:
    return float(calibration.temperature) if calibration else 1.0


def judge(calibration: Calibration | None, logits: Any, features: Any, ops: Any = np) -> dict[str, Any]:
    """Each photo's `probabilities`, `distance` and `unsure`. `ops` is NumPy, or `keras.ops` inside an export."""
    probabilities = (softmax if ops is np else ops.softmax)(logits / temperature_of(calibration))
    confidence = ops.max(probabilities, axis=-1)
    if calibration is None:
        return {"probabilities": probabilities, "distance": 0 * confidence, "unsure": confidence < 0}
    distance = calibration.distance(features, ops)
    unsure = ops.logical_or(distance > 1, confidence < LEAST_CONFIDENCE)
    return {"probabilities": probabilities, "distance": distance, "unsure": unsure}


def fit_temperature(logits: np.ndarray, labels: np.ndarray) -> float:
    """The temperature with the least cross-entropy (Guo et al., 2017).

    As in Platt's scaling, the targets doubt one photo in n + 2, or a faultless validation part would give certainty.
    """
    count, classes = logits.shape
    doubt = 1 / (count + 2)
    targets = np.where(np.eye(classes, dtype=bool)[labels], 1 - doubt, doubt / (classes - 1))
    below = logits.astype(np.float64) - logits.max(axis=1, keepdims=True)
    matched = (targets * below).sum()
    return min(_TEMPERATURES, key=lambda t: np.log(np.exp(below / t).sum(axis=1)).sum() - matched / t)
