"""Occlusion, through tf-explain: how far the logit falls when a grey square hides each place."""

import numpy as np
from tf_explain.core import OcclusionSensitivity

from plant_models.explanations.explainer import Explainer, Traced

CELLS = 12


class Occlusion(Explainer):
    slow = True

    def heatmaps(self, traced: Traced) -> np.ndarray:
        size = traced.batch["image"].shape[1]
        # tf-explain stretches its grid over the photo, so squares that nearly tile it keep their places.
        side = min(range(max(size // CELLS - 1, 1), size // CELLS + 3), key=lambda side: -size % side)
        maps = [
            # It returns 1 minus the occluded output.
            OcclusionSensitivity().get_sensitivity_map(self, pixels, target, side) - 1 + logits[target]
            for pixels, target, logits in zip(traced.batch["image"], traced.targets, traced.logits, strict=True)
        ]
        return np.stack(maps).astype(np.float32)

    def predict(self, pictures: np.ndarray, batch_size: int | None) -> np.ndarray:
        """The one method of a model that tf-explain calls."""
        return self.model.logits_of(pictures)
