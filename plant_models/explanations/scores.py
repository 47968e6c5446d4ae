"""Measures of a heatmap: is it on the lesions, does the model rely on it, and does it depend on the weights?"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import cv2
import keras
import numpy as np
from scipy.special import softmax
from scipy.stats import spearmanr

from plant_models.explanations.explainer import ExplainedModel

# How far from a lesion a peak may lie, in a mask's pixels.
TOLERANCE = 5
# The shares of pixels that are changed. Lesions are small, so the early steps are close together.
FRACTIONS = np.array([0, 0.02, 0.05, 0.1, 0.25, 0.5, 1])


def lesion_scores(heat: np.ndarray, lesions: np.ndarray) -> dict[str, float]:
    """The pointing game (whether the peak is on a lesion), and the share of heat that is. An empty map scores 0."""
    heat = cv2.resize(heat, lesions.shape, interpolation=cv2.INTER_LINEAR)
    if heat.max() <= 0:
        return {"hit": 0.0, "heat_on_lesions": 0.0}
    # The middle of the top plateau: a superpixel's first pixel would be an arbitrary corner.
    top = np.pad(heat >= heat.max() * (1 - 1e-6), 1).astype(np.uint8)
    peak = cv2.distanceTransform(top, cv2.DIST_L2, cv2.DIST_MASK_PRECISE)[1:-1, 1:-1].argmax()
    distance = cv2.distanceTransform((~lesions).astype(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    return {"hit": float(distance.flat[peak] <= TOLERANCE), "heat_on_lesions": float(heat[lesions].sum() / heat.sum())}


def curves(
    model: ExplainedModel, pixels: np.ndarray, target: int, maps: Mapping[str, np.ndarray]
) -> dict[str, dict[str, np.ndarray]]:
    """The target's probability as the hottest pixels are blurred away (deletion) or restored to a blur (insertion)."""
    blurred = cv2.GaussianBlur(pixels, (0, 0), len(pixels) / 16)
    whole, empty = softmax(model.logits_of([pixels, blurred]), axis=1)[:, target]
    # Ties are broken by a smooth random field: speckle would itself upset the model.
    field = cv2.resize(model.rng().random((8, 8)), pixels.shape[:2], interpolation=cv2.INTER_CUBIC)
    result = {}
    for name, heat in maps.items():
        rank = np.lexsort((field.ravel(), -heat.ravel())).argsort().reshape(heat.shape)
        hottest = [(rank < fraction * rank.size)[..., None] for fraction in FRACTIONS[1:-1]]
        pictures = [np.where(mask, *pair) for pair in ((blurred, pixels), (pixels, blurred)) for mask in hottest]
        deleted, inserted = softmax(model.logits_of(pictures), axis=1)[:, target].reshape(2, -1)
        result[name] = {"deletion": np.r_[whole, deleted, empty], "insertion": np.r_[empty, inserted, whole]}
    return result


def area(curve: np.ndarray) -> float:
    return float(np.trapezoid(curve, FRACTIONS))


def similarity(one: np.ndarray, other: np.ndarray) -> float:
    """Rank correlation; 0 where a map is flat."""
    return float(spearmanr(one.ravel(), other.ravel()).statistic) if np.ptp(one) and np.ptp(other) else 0.0


@contextmanager
def randomised(model: keras.Model, seed: int) -> Iterator[None]:
    """Within the block every trainable array is shuffled, which keeps its scale and nothing that it learned."""
    rng = np.random.default_rng(seed)
    learned = model.get_weights()
    try:
        for variable in model.trainable_weights:
            variable.assign(rng.permutation(variable.numpy().ravel()).reshape(variable.shape))
        yield
    finally:
        model.set_weights(learned)
