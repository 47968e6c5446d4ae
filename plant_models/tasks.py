"""What a model is asked to do: its targets, its loss, and how its logits become an answer and a score."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax


@dataclass(frozen=True)
class SingleLabel:
    """Each photo shows exactly one of `classes`."""

    classes: list[str]

    @property
    def output_count(self) -> int:
        return len(self.classes)

    @property
    def probability_columns(self) -> list[str]:
        """The prefix keeps a class named `label` or `error` apart from those columns."""
        return [f"p_{name}" for name in self.classes]

    def encode(self, labels: Iterable[str]) -> np.ndarray:
        return pd.Index(self.classes).get_indexer(pd.Index(labels))

    def targets(self, labels: Iterable[str]) -> np.ndarray:
        return np.eye(self.output_count, dtype=np.float32)[self.encode(labels)]

    def balancing_weights(self, labels: Iterable[str]) -> np.ndarray:
        """A weight for each photo, with a mean of 1, under which every class counts alike."""
        _, classes, counts = np.unique(self.encode(labels), return_inverse=True, return_counts=True)
        return (counts.mean() / counts[classes]).astype(np.float32)

    def objective(self, keras: Any, label_smoothing: float) -> dict[str, Any]:
        """`loss` and `metrics` for `Model.compile`. The module is passed in, so that predicting needs no Keras."""
        loss = keras.losses.CategoricalCrossentropy(from_logits=True, label_smoothing=label_smoothing)
        return {"loss": loss, "metrics": [keras.metrics.CategoricalAccuracy("accuracy")]}

    def probabilities(self, logits: Any, ops: Any = np) -> Any:
        """`ops` is NumPy, or `keras.ops` inside an export."""
        return softmax(logits.astype(np.float64), axis=-1) if ops is np else ops.softmax(logits)

    def decode(self, probabilities: np.ndarray) -> np.ndarray:
        return np.array(self.classes, object)[probabilities.argmax(axis=-1)]


Task = SingleLabel
