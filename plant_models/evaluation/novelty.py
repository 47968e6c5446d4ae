"""Measures of how unlike the training photos a photo is. Each gives 1 at its limit.

`ops` is NumPy, or `keras.ops` inside an export.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

# The share of validation photos that lie within the distance limit.
FAMILIAR_SHARE = 0.975
# Keeps directions in which the training photos hardly vary from ruling the distance.
_SHRINKAGE = 0.05


@dataclass(frozen=True)
class Mahalanobis:
    """The squared distance to the nearest class (Lee et al., 2018), on pooled features."""

    mean: np.ndarray
    deviation: np.ndarray
    whitening: np.ndarray
    centres: np.ndarray  # a column for each class, whitened
    limit: np.ndarray

    @classmethod
    def fit(cls, known: np.ndarray, classes: np.ndarray, held_out: np.ndarray) -> "Mahalanobis":
        known = known.astype(np.float64)
        mean, deviation = known.mean(axis=0), known.std(axis=0)
        deviation += 0.05 * deviation.mean() + 1e-6
        known = (known - mean) / deviation
        centres = np.stack([known[classes == index].mean(axis=0) for index in range(classes.max() + 1)])
        known -= centres[classes]
        variances, axes = np.linalg.eigh(known.T @ known / len(known))
        whitening = axes / np.sqrt(variances + _SHRINKAGE)
        unlimited = cls(
            *(np.asarray(each, np.float32) for each in (mean, deviation, whitening, (centres @ whitening).T, 1))
        )
        # A new photo exceeds the k-th of n distances with a chance of 1 - k / (n + 1).
        limit = np.quantile(unlimited({"features": held_out}), FAMILIAR_SHARE, method="weibull")
        return replace(unlimited, limit=np.asarray(max(limit, 1e-6), np.float32))

    def __call__(self, outputs: Any, ops: Any = np) -> Any:
        whitened = _product((outputs["features"] - self.mean) / self.deviation, self.whitening, ops)
        nearest = ops.min((self.centres**2).sum(axis=0) - 2 * _product(whitened, self.centres, ops), axis=-1)
        return (ops.sum(whitened * whitened, axis=-1) + nearest) / self.limit


def _product(rows: Any, matrix: np.ndarray, ops: Any) -> Any:
    # For one batch, BLAS would wake its threads, which then spin on the cores that the network needs.
    return np.einsum("pi,ij->pj", rows, matrix) if ops is np and len(rows) <= 64 else ops.matmul(rows, matrix)


MEASURES = {"mahalanobis": Mahalanobis}
