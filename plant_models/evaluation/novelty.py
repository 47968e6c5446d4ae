"""Measures of how unlike the training photos a photo is. Each gives 1 at its limit.

`ops` is NumPy, or `keras.ops` inside an export.
"""

from dataclasses import dataclass
from typing import Any, get_args

import numpy as np


@dataclass(frozen=True)
class Shortfall:
    """How far brightness or sharpness falls short."""

    column: np.ndarray  # of `photo_quality`
    least: np.ndarray

    def __call__(self, outputs: Any, ops: Any = np) -> Any:
        return float(self.least) / (outputs["quality"][:, int(self.column)] + 1e-6)


@dataclass(frozen=True)
class Unfamiliarity:
    """The cosine distance from a photo's pooled features to the nearest prototype of the training photos."""

    prototypes: np.ndarray  # a column each, of length 1
    limit: np.ndarray

    def __call__(self, outputs: Any, ops: Any = np) -> Any:
        return (1 - ops.max(_cosines(outputs["features"], self.prototypes, ops), axis=-1)) / self.limit


@dataclass(frozen=True)
class Atypicality:
    """The relative Mahalanobis distance of a photo's embedding (Ren et al., 2021).

    That is its distance to the class that it is given, less its distance to all training photos. A new scene
    raises both, and signs that belong to no class raise only the first.
    """

    centre: np.ndarray
    basis: np.ndarray  # whitens all the training photos together
    whitening: np.ndarray  # whitens each class about its own centre, after `basis`
    centres: np.ndarray  # a row for each class, after `basis`
    limit: np.ndarray

    def __call__(self, outputs: Any, ops: Any = np) -> Any:
        logits = outputs["logits"]
        given = ops.where(logits < ops.max(logits, axis=-1, keepdims=True), 0 * logits, 0 * logits + 1)
        overall = _product(outputs["embedding"] - self.centre, self.basis, ops)
        within = _product(overall - _product(given, self.centres, ops), self.whitening, ops)
        # The difference may be negative, and a measure must not be.
        return ops.exp(ops.minimum(ops.mean(within * within - overall * overall, axis=-1), 20)) / self.limit


@dataclass(frozen=True)
class Mahalanobis:
    """The squared distance to the nearest class (Lee et al., 2018), on pooled features."""

    powers: np.ndarray  # each feature is first raised to its own
    mean: np.ndarray
    deviation: np.ndarray
    whitening: np.ndarray
    centres: np.ndarray  # a column for each class, whitened
    limit: np.ndarray

    def __call__(self, outputs: Any, ops: Any = np) -> Any:
        whitened = _product(
            (raised(outputs["features"], self.powers) - self.mean) / self.deviation, self.whitening, ops
        )
        nearest = ops.min((self.centres**2).sum(axis=0) - 2 * _product(whitened, self.centres, ops), axis=-1)
        return (ops.sum(whitened * whitened, axis=-1) + nearest) / self.limit


def raised(features: Any, powers: np.ndarray) -> Any:
    """Keeps each sign, with operations that old LiteRT runtimes have too."""
    return features * (features * features + 1e-12) ** ((powers - 1) / 2)


def _cosines(rows: Any, prototypes: np.ndarray, ops: Any) -> Any:
    return _product(rows / ops.sqrt(ops.sum(rows * rows, axis=-1, keepdims=True) + 1e-12), prototypes, ops)


def _product(rows: Any, matrix: np.ndarray, ops: Any) -> Any:
    # For one batch, BLAS would wake its threads, which then spin on the cores that the network needs.
    return np.einsum("pi,ij->pj", rows, matrix) if ops is np and len(rows) <= 64 else ops.matmul(rows, matrix)


Measure = Shortfall | Unfamiliarity | Atypicality | Mahalanobis
MEASURES = {kind.__name__: kind for kind in get_args(Measure)}
