"""LIME (Ribeiro et al., 2016): a linear model of the logit as superpixels are greyed out."""

import numpy as np
from sklearn.linear_model import Ridge

from plant_models.data.graphs import superpixels
from plant_models.explanations.explainer import ExplainedModel, Explainer, Traced

SEGMENTS = 50
SAMPLES = 200
_KERNEL_WIDTH = 0.25
_GREY = np.uint8(128)


class Lime(Explainer):
    slow = True

    @classmethod
    def fits(cls, model: ExplainedModel) -> bool:
        return True

    def heatmaps(self, traced: Traced) -> np.ndarray:
        return np.stack(
            [_explain(self.model, *photo) for photo in zip(traced.batch["image"], traced.targets, strict=True)]
        )


def _explain(model: ExplainedModel, pixels: np.ndarray, target: int) -> np.ndarray:
    regions = superpixels(pixels, SEGMENTS)
    half = model.rng().random((SAMPLES // 2, regions.max() + 1)) < 0.5
    half[0] = True
    # Pairing each sample with its complement cancels much of the noise.
    shown = np.concatenate([half, ~half])
    scores = model.logits_of(np.where(row[regions, None], pixels, _GREY) for row in shown)[:, target]
    cosine_distance = 1 - np.sqrt(shown.mean(axis=1))
    closeness = np.exp(-0.5 * (cosine_distance / _KERNEL_WIDTH) ** 2)
    return Ridge(alpha=1.0).fit(shown, scores, sample_weight=closeness).coef_[regions].astype(np.float32)
