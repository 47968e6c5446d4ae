"""Occlusion, through tf-explain: how far the logit falls when a grey square hides each place."""

import numpy as np
from tf_explain.core import OcclusionSensitivity

from plant_models.explanations.subject import Case, Subject

CELLS = 12


class _Predictor:
    """The one method of a model that tf-explain calls."""

    def __init__(self, subject: Subject) -> None:
        self.subject = subject

    def predict(self, pictures: np.ndarray, batch_size: int | None) -> np.ndarray:
        return self.subject.logits_of(pictures)


def occlusion(case: Case) -> np.ndarray:
    size = case.pixels.shape[1]
    # tf-explain stretches its grid over the photo, so squares that nearly tile it keep their places.
    side = min(range(max(size // CELLS - 1, 1), size // CELLS + 3), key=lambda side: -size % side)
    maps = [
        # It returns 1 minus the occluded output.
        OcclusionSensitivity().get_sensitivity_map(_Predictor(case.subject), pixels, target, side) - 1 + logits[target]
        for pixels, target, logits in zip(case.pixels, case.targets, case.trace["logits"], strict=True)
    ]
    return np.stack(maps).astype(np.float32)
