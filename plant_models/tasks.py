"""What a model is asked to do: its targets, its loss, and how its logits become an answer.

`ops` is NumPy, or `keras.ops` inside an export. Keras is passed in, so that predicting does not need it.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from plant_models.class_roles import grade_order, healthy_classes, joined, parts_of
from plant_models.errors import PlantModelsError, some

_TINY = 1e-15
# A combination with fewer photos cannot be shared out over a split by itself.
_FEWEST_IN_STRATUM = 10
_THRESHOLDS = np.linspace(0.1, 0.9, 33)


@dataclass(frozen=True)
class Objective:
    """Two functions from a batch's targets and logits to a value for each photo."""

    loss: Callable[[Any, Any], Any]
    is_right: Callable[[Any, Any], Any]


@dataclass(frozen=True)
class SingleLabel:
    """Each photo shows exactly one of `classes`."""

    name: ClassVar[str] = "single-label"
    classes: list[str]

    @property
    def output_count(self) -> int:
        return len(self.classes)

    @property
    def probability_columns(self) -> list[str]:
        """The prefix keeps a class named `label` or `error` apart from those columns."""
        return [f"p_{name}" for name in self.classes]

    @property
    def record(self) -> dict[str, Any]:
        """What runs and exports store beside `classes`."""
        return {"name": self.name} | {key: value for key, value in asdict(self).items() if key != "classes"}

    def encode(self, labels: Iterable[str]) -> np.ndarray:
        """Each label's place in `classes`."""
        return pd.Index(self.classes).get_indexer(pd.Index(labels))

    def presence(self, labels: Iterable[str]) -> np.ndarray:
        """(photo, class): whether the label names that class."""
        return self.encode(labels)[:, None] == np.arange(self.output_count)

    def targets(self, labels: Iterable[str]) -> np.ndarray:
        return self.presence(labels).astype(np.float32)

    def strata(self, labels: pd.Series) -> pd.Series:
        """What a split shares out evenly."""
        return labels

    def balancing_weights(self, targets: np.ndarray, power: float = 1) -> np.ndarray:
        """A weight for each photo, with a mean of 1. With a `power` of 1, every class counts alike."""
        weights = targets @ targets.sum(axis=0).clip(1) ** -power / targets.sum(axis=1)
        return (weights / weights.mean()).astype(np.float32)

    def objective(self, keras: Any, label_smoothing: float) -> Objective:
        loss = keras.losses.CategoricalCrossentropy(from_logits=True, label_smoothing=label_smoothing)
        return Objective(loss.call, keras.metrics.categorical_accuracy)

    def probabilities(self, logits: Any, ops: Any = np) -> Any:
        return _softmax(logits, ops)

    def losses(self, targets: np.ndarray, probabilities: np.ndarray, doubt: float = 0) -> np.ndarray:
        """Each photo's cross-entropy, where its label is wrong with a chance of `doubt`."""
        targets = targets * (1 - doubt) + (1 - targets) * doubt / max(self.output_count - 1, 1)
        return -(targets * np.log(probabilities.clip(_TINY))).sum(axis=-1)

    def chosen(self, probabilities: Any, ops: Any = np) -> Any:
        """(photo, class): whether the answer names that class."""
        return _best(probabilities, ops)

    def confidence(self, probabilities: Any, ops: Any = np) -> Any:
        """The probability that the answer is right."""
        return ops.max(probabilities, axis=-1)

    def decode(self, probabilities: np.ndarray) -> np.ndarray:
        return np.array(self.classes, object)[probabilities.argmax(axis=-1)]

    def correct(self, labels: Iterable[str], probabilities: np.ndarray) -> np.ndarray:
        return (self.presence(labels) == self.chosen(probabilities)).all(axis=-1)

    def fitted(self, labels: Iterable[str], probabilities: np.ndarray) -> Self:
        """With whatever decoding needs from held-out photos."""
        return self


@dataclass(frozen=True)
class Grade(SingleLabel):
    """Each photo has one of `classes`, which are in order of severity."""

    name: ClassVar[str] = "grade"

    def objective(self, keras: Any, label_smoothing: float) -> Objective:
        plain, ops = super().objective(keras, label_smoothing), keras.ops

        def loss(targets: Any, logits: Any) -> Any:
            # The squared earth mover's distance (Hou et al., 2016) makes a far grade cost more than a near one.
            moved = ops.cumsum(ops.softmax(logits) - targets, axis=-1)
            return plain.loss(targets, logits) + ops.sum(ops.square(moved), axis=-1)

        return Objective(loss, plain.is_right)


@dataclass(frozen=True)
class MultiLabel(SingleLabel):
    """A photo shows each disease that reaches its threshold. With none it is healthy, if there is such a class."""

    name: ClassVar[str] = "multi-label"
    healthy: list[str]
    thresholds: list[float]

    @property
    def diseases(self) -> np.ndarray:
        return ~np.isin(self.classes, self.healthy)

    def presence(self, labels: Iterable[str]) -> np.ndarray:
        places, distinct = pd.factorize(pd.Index(labels, object))
        rows = [np.isin(self.classes, parts_of(label)) for label in distinct]
        return np.array(rows, bool).reshape(-1, self.output_count)[places]

    def strata(self, labels: pd.Series) -> pd.Series:
        """A rare combination goes with the commonest one that has its rarest class."""
        counts = labels.value_counts().sort_index()
        presence = self.presence(counts.index)
        rarest = np.where(presence, counts.to_numpy() @ presence, np.inf).argmin(axis=1)
        hosts = counts.index[(presence * counts.to_numpy()[:, None]).argmax(axis=0)[rarest]]
        return labels.map(dict(zip(counts.index, counts.index.where(counts >= _FEWEST_IN_STRATUM, hosts), strict=True)))

    def objective(self, keras: Any, label_smoothing: float) -> Objective:
        def is_right(targets: Any, logits: Any) -> Any:
            return keras.ops.all(self.chosen(self.probabilities(logits, keras.ops), keras.ops) == (targets > 0.5), -1)

        loss = keras.losses.BinaryCrossentropy(from_logits=True, label_smoothing=label_smoothing)
        return Objective(loss.call, is_right)

    def probabilities(self, logits: Any, ops: Any = np) -> Any:
        """A disease's own, and for the healthy classes together that of having no disease."""
        is_disease = self.diseases.astype(np.float32)
        diseases = is_disease / (1 + ops.exp(-ops.clip(logits.astype(np.float64) if ops is np else logits, -30, 30)))
        if not self.healthy:
            return diseases
        none = ops.expand_dims(_product(1 - diseases, ops), -1)
        return diseases + none * _softmax(logits - 1e4 * is_disease, ops)

    def losses(self, targets: np.ndarray, probabilities: np.ndarray, doubt: float = 0) -> np.ndarray:
        targets, p = (targets * (1 - 2 * doubt) + doubt)[:, self.diseases], probabilities[:, self.diseases]
        return -(targets * np.log(p.clip(_TINY)) + (1 - targets) * np.log((1 - p).clip(_TINY))).sum(axis=-1)

    def chosen(self, probabilities: Any, ops: Any = np) -> Any:
        is_disease = self.diseases.astype(np.float32)
        found = probabilities * is_disease >= np.array(self.thresholds, np.float32)
        otherwise = _best(probabilities - is_disease if self.healthy else probabilities, ops)
        return ops.where(ops.any(found, axis=-1, keepdims=True), found, otherwise)

    def confidence(self, probabilities: Any, ops: Any = np) -> Any:
        chosen = self.chosen(probabilities, ops)
        each = ops.where(chosen, probabilities, 1 - probabilities * self.diseases.astype(np.float32))
        is_healthy = ops.any(ops.logical_and(chosen, ~self.diseases), axis=-1)
        return ops.where(is_healthy, ops.max(ops.where(chosen, probabilities, 0 * each), axis=-1), _product(each, ops))

    def decode(self, probabilities: np.ndarray) -> np.ndarray:
        names = np.array(self.classes, object)
        labels = np.array([joined(names[row]) for row in self.chosen(np.atleast_2d(probabilities))], object)
        return labels if probabilities.ndim > 1 else labels[0]

    def fitted(self, labels: Iterable[str], probabilities: np.ndarray) -> Self:
        """Each disease's threshold is the one with the best F1, with near-ties settled towards a half."""
        truth, found = self.presence(labels), probabilities >= _THRESHOLDS[:, None, None]
        positives = truth.sum(axis=0)
        f1 = 2 * (found & truth).sum(axis=1) / (found.sum(axis=1) + positives).clip(1)
        # Moving a quarter away must gain one photo's worth, or a few photos would decide it by chance.
        best = (f1 - (_THRESHOLDS[:, None] - 0.5) ** 2 * 8 / positives.clip(1)).argmax(axis=0)
        return replace(self, thresholds=np.where(self.diseases, _THRESHOLDS[best], 0.5).round(3).tolist())


Task = SingleLabel
TASKS: dict[str, type[Task]] = {task.name: task for task in (SingleLabel, MultiLabel, Grade)}


def task_of(classes: list[str], record: Mapping[str, Any]) -> Task:
    """From what a run or an export stores."""
    return TASKS[record["name"]](classes, **{key: value for key, value in record.items() if key != "name"})


def task_for(name: str, labels: Sequence[str], healthy: str = "auto", grades: str = "auto") -> Task:
    """The task of that name for photos with these labels. `healthy` and `grades` are the settings."""
    distinct = sorted(set(labels))
    if name == Grade.name:
        return Grade(grade_order(distinct, grades))
    if name == SingleLabel.name:
        return SingleLabel(distinct)
    classes = sorted({part for label in distinct for part in parts_of(label)})
    well = healthy_classes(classes, healthy)
    if mixed := [label for label in distinct if len(parts := parts_of(label)) > 1 and set(parts) & set(well)]:
        raise PlantModelsError(
            f"Some photos are labelled {some(map(repr, mixed))}, but a healthy leaf has no other label. Correct those "
            "labels, or name the healthy classes with --healthy."
        )
    return MultiLabel(classes, well, [0.5] * len(classes))


def _softmax(logits: Any, ops: Any) -> Any:
    if ops is not np:
        return ops.softmax(logits)
    raised = np.exp(logits.astype(np.float64) - logits.max(axis=-1, keepdims=True))
    return raised / raised.sum(axis=-1, keepdims=True)


def _best(scores: Any, ops: Any) -> Any:
    """Marks each row's first highest score. Keras's argmax does not convert to ONNX."""
    places = np.arange(scores.shape[-1], dtype=np.float32)
    highest = ops.where(scores < ops.max(scores, axis=-1, keepdims=True), places + len(places), places)
    return ops.equal(places, ops.min(highest, axis=-1, keepdims=True))


def _product(factors: Any, ops: Any) -> Any:
    return ops.exp(ops.sum(ops.log(ops.maximum(factors, _TINY)), axis=-1))
