"""From a network's outputs to an answer: probabilities that mean something, and whether and why to say `unsure`."""

from dataclasses import asdict, dataclass
from typing import Any, NotRequired, TypedDict

import numpy as np

from plant_models.evaluation.novelty import MEASURES, Measure
from plant_models.reasons import REASONS, TOO_CLOSE
from plant_models.runs import Run
from plant_models.tasks import Task

NEVER = 2.0  # a confidence that no photo reaches


class Outputs(TypedDict):
    """What a network gives for a batch: NumPy arrays, or tensors inside an export."""

    logits: Any
    embedding: Any
    features: Any  # the pooled outputs of its spec's `ood_layers`
    quality: NotRequired[Any]  # for a picture
    evidence: NotRequired[Any]  # from an evidence head: (photo, row, column, class)


class Answers(TypedDict):
    probabilities: Any
    distance: Any  # above 1, the photo is refused however confident the model is
    unsure: Any
    reason: Any  # its place in `REASONS`
    evidence: NotRequired[Any]


@dataclass(frozen=True)
class Check:
    """A photo is unsure where `measure` is above 1, unless the model's confidence reaches `overruled_at`."""

    reason: str
    measure: Measure
    overruled_at: float = NEVER


@dataclass(frozen=True)
class Calibration:
    """A run's rule, which is all data. The first check that a photo fails gives the reason."""

    task: Task
    temperature: float
    least_confidence: float  # below it, a photo that passes every check is too close to call
    checks: tuple[Check, ...]

    @classmethod
    def of(cls, run: Run) -> Calibration:
        arrays, checks = run.arrays("calibration"), []
        for place, (reason, kind, overruled_at) in enumerate(arrays["checks"].tolist()):
            own = {key.partition("/")[2]: array for key, array in arrays.items() if key.startswith(f"{place}/")}
            checks.append(Check(reason, MEASURES[kind](**own), float(overruled_at)))
        return cls(run.task, float(arrays["temperature"]), float(arrays["least_confidence"]), tuple(checks))

    def arrays(self) -> dict[str, Any]:
        listed = [(check.reason, type(check.measure).__name__, str(check.overruled_at)) for check in self.checks]
        arrays = {"temperature": self.temperature, "least_confidence": self.least_confidence, "checks": listed}
        for place, check in enumerate(self.checks):
            arrays |= {f"{place}/{name}": array for name, array in asdict(check.measure).items()}
        return arrays

    def postprocess(self, outputs: Any, ops: Any = np) -> Answers:
        """`ops` is NumPy, or `keras.ops` inside an export."""
        probabilities = self.task.probabilities(outputs["logits"] / self.temperature, ops)
        confidence = self.task.confidence(probabilities, ops)
        reason = ops.where(confidence < self.least_confidence, REASONS.index(TOO_CLOSE), 0)
        distance = 0 * confidence
        for check in reversed(self.checks):
            measured = check.measure(outputs, ops)
            fails = ops.logical_and(measured > 1, confidence < check.overruled_at)
            reason = ops.where(fails, REASONS.index(check.reason), reason)
            distance = ops.maximum(distance, measured) if check.overruled_at == NEVER else distance
        answers = Answers(probabilities=probabilities, distance=distance, unsure=reason > 0, reason=reason)
        if "evidence" in outputs:
            answers["evidence"] = outputs["evidence"]
        return answers
