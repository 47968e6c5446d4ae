"""From a network's outputs to an answer: probabilities that mean something, and whether to say `unsure`."""

from dataclasses import asdict, dataclass
from functools import reduce
from typing import Any, TypedDict

import numpy as np
from scipy.special import log_softmax

from plant_models.evaluation.novelty import MEASURES, Mahalanobis
from plant_models.runs import Run
from plant_models.tasks import Task

# Below this, the best class is too close to the others to call.
LEAST_CONFIDENCE = 0.6
_TEMPERATURES = np.geomspace(0.05, 20, 601)


class Outputs(TypedDict):
    """What a network gives for a batch: NumPy arrays, or tensors inside an export."""

    logits: Any
    embedding: Any
    features: Any  # the pooled outputs of its spec's `ood_layers`


class Answers(TypedDict):
    probabilities: Any
    distance: Any
    unsure: Any


@dataclass(frozen=True)
class Calibration:
    task: Task
    temperature: float
    least_confidence: float
    checks: dict[str, Any]  # by "MEASURE/REASON". A photo is unsure where any measure is above 1

    @classmethod
    def fit(cls, task: Task, outputs: Outputs, labels: np.ndarray, splits: np.ndarray) -> "Calibration":
        """Training photos give the classes' shape, and validation photos the temperature and the limit."""
        train, val, features = splits == "train", splits == "val", outputs["features"]
        checks = {"mahalanobis/new_conditions": Mahalanobis.fit(features[train], labels[train], features[val])}
        return cls(
            task, float(np.float32(fit_temperature(outputs["logits"][val], labels[val]))), LEAST_CONFIDENCE, checks
        )

    @classmethod
    def of(cls, run: Run) -> "Calibration":
        arrays, checks = run.arrays("calibration"), {}
        for place, name in enumerate(arrays["checks"].tolist()):
            own = {key.partition("/")[2]: array for key, array in arrays.items() if key.startswith(f"{place}/")}
            checks[name] = MEASURES[name.partition("/")[0]](**own)
        return cls(run.task, float(arrays["temperature"]), float(arrays["least_confidence"]), checks)

    def arrays(self) -> dict[str, Any]:
        arrays = {
            "temperature": self.temperature,
            "least_confidence": self.least_confidence,
            "checks": list(self.checks),
        }
        for place, check in enumerate(self.checks.values()):
            arrays |= {f"{place}/{name}": array for name, array in asdict(check).items()}
        return arrays

    def postprocess(self, outputs: Any, ops: Any = np) -> Answers:
        """`ops` is NumPy, or `keras.ops` inside an export."""
        probabilities = self.task.probabilities(outputs["logits"] / self.temperature, ops)
        confidence = ops.max(probabilities, axis=-1)
        distance = reduce(ops.maximum, (check(outputs, ops) for check in self.checks.values()), 0 * confidence)
        unsure = ops.logical_or(distance > 1, confidence < self.least_confidence)
        return {"probabilities": probabilities, "distance": distance, "unsure": unsure}


def fit_temperature(logits: np.ndarray, labels: np.ndarray) -> float:
    """The temperature with the least cross-entropy (Guo et al., 2017).

    As in Platt's scaling, the targets doubt one photo in n + 2, or a faultless validation part would give certainty.
    """
    count, classes = logits.shape
    doubt = 1 / (count + 2)
    targets = np.where(np.eye(classes, dtype=bool)[labels], 1 - doubt, doubt / (classes - 1))
    return min(_TEMPERATURES, key=lambda t: -(targets * log_softmax(logits.astype(np.float64) / t, axis=1)).sum())
