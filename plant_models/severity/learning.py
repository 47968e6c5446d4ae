"""Learning from painted examples: a small network sorts the pixels of a leaf into ground, healthy and lesion.

The colour rule's answer is one of its inputs, so a few examples are enough to correct that rule.
"""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass

import cv2
import numpy as np

from plant_models.console import log
from plant_models.errors import PlantModelsError
from plant_models.severity.colour_rule import apply_rule
from plant_models.severity.cues import cues_of
from plant_models.severity.leaf import Leaf, NoLeaf
from plant_models.severity.painted import HOW_TO_PAINT, Example
from plant_models.severity.regions import dilated, resized, without_grain

_GROUND, _HEALTHY, _LESION = range(3)
_SAMPLED_PIXELS = 40_000
# A pixel is a lesion from a chance of 40%. At 50% faint lesions shrink, and every percent comes out too low.
_LESION_ODDS = 0.4 / 0.6
_COLOUR_SPREADS = (0.1, 0.4, 0.2, 0.5)  # of redness, yellowness, darkness and saturation
_CHUNK = 8192


class _Pixels:
    """The pixels of a leaf and just beyond it, with their features."""

    def __init__(self, leaf: Leaf) -> None:
        self.cues = cues = cues_of(leaf)
        self.ruled, dead, blade = apply_rule(cues)
        self.places = np.flatnonzero(resized(dilated(cues.leaf, 1), leaf.mask))
        spots = cues.spot.yellowness + cues.spot.redness
        smoothing = [cv2.blur(each, (7, 7)) - each for each in (*cues.colours, spots)]
        self._contrasts = [*cues.spot, cues.vein, cues.patch, *smoothing]
        depth = cv2.distanceTransform(cues.leaf.view(np.uint8), cv2.DIST_L2, 3)
        ruled = resized(self.ruled, blade).astype(np.float32)
        nearby = [cv2.blur(ruled, (side, side)) for side in (3, 7)]
        # Some people paint the yellow halo of a dead spot, and some do not. These tell a halo from a yellow lesion.
        redness, dark = cues.colours.redness, (dead & (cues.colours.darkness > -0.2)).astype(np.float32)
        halo = [dead, *(cv2.blur(dark, (side, side)) for side in (15, 41))]
        halo += [cv2.dilate(redness, np.ones((side, side), np.uint8)) - redness for side in (9, 21)]
        slope = cv2.morphologyEx(redness + 0.5 * cues.spot.yellowness, cv2.MORPH_GRADIENT, None)
        self._settings = [np.minimum(depth, 4), np.minimum(depth, 12), blade, *nearby, *halo, cv2.blur(slope, (9, 9))]

    def features(self, places: np.ndarray, rng: np.random.Generator | None = None) -> np.ndarray:
        """(feature, pixel). With `rng` they vary as they might between leaves, which a few examples do not show."""
        cues, coarse = self.cues, places
        if cues.reduced:
            (height, width), (few_rows, few_columns) = self.ruled.shape, cues.leaf.shape
            rows, columns = np.divmod(places, width)
            coarse = rows * few_rows // height * few_columns + columns * few_columns // width
        own = [each.take(places) for each in cues.sharp]
        colours = [*own, cues.saturation.take(coarse)]
        contrasts = [each - around.take(coarse) for each, around in zip(own, cues.around, strict=True)]
        contrasts += [own[0] - cues.usual_redness, *(each.take(coarse) for each in self._contrasts)]
        if rng:
            shifts, gain = rng.normal(0, _COLOUR_SPREADS, (len(places), 4)).T, rng.lognormal(0, 0.25, len(places))
            colours, contrasts = list(colours + shifts), list(contrasts * gain)
        settings = [self.ruled.take(places), *(each.take(coarse) for each in self._settings)]
        return np.stack([*colours, *contrasts, *settings], dtype=np.float32)


@dataclass(frozen=True)
class LearnedSegmenter:
    """One hidden layer. Its scores are those of `_GROUND`, `_HEALTHY` and `_LESION`."""

    hidden_weights: np.ndarray
    hidden_biases: np.ndarray
    weights: np.ndarray
    biases: np.ndarray

    def __call__(self, leaf: Leaf) -> tuple[np.ndarray, np.ndarray]:
        pixels = _Pixels(leaf)
        whole, lesions = np.zeros((2, *leaf.mask.shape), bool)
        for places in np.split(pixels.places, range(_CHUNK, len(pixels.places), _CHUNK)):
            hidden = np.maximum(self.hidden_weights @ pixels.features(places) + self.hidden_biases[:, None], 0)
            ground, healthy, lesion = self.weights @ hidden + self.biases[:, None]
            lesions.ravel()[places] = lesion > np.maximum(healthy + np.log(_LESION_ODDS), ground)
            whole.ravel()[places] = healthy > ground
        if np.count_nonzero(whole | lesions) < np.count_nonzero(leaf.mask) / 2:
            raise NoLeaf("This leaf is unlike the painted ones. Paint it too, or measure it without masks.")
        if pixels.cues.reduced:  # a large photo's noise would break an edge into crumbs
            lesions = cv2.medianBlur(lesions.view(np.uint8), 5).view(bool)
        return whole | lesions, without_grain(lesions)


def learn(examples: Iterable[Example], count: int) -> LearnedSegmenter:
    """`count` is the number of examples, which are read one at a time."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.neural_network import MLPClassifier

    rng = np.random.default_rng(0)
    samples = [_sample(example, _SAMPLED_PIXELS // count, rng) for example in examples]
    if not samples:
        raise PlantModelsError("No mask can be used, since no leaf was found in their photos. Use a plain ground.")
    features, kinds, weights = (np.concatenate(part) for part in zip(*samples, strict=True))
    if len(np.unique(kinds)) < 3:
        raise PlantModelsError(f"The masks must show both lesions and healthy tissue, on a ground. {HOW_TO_PAINT}")
    # A feature that hardly varies in the examples must not be blown up in other photos.
    mean, spread = features.mean(axis=0), np.maximum(features.std(axis=0), 0.03)
    network = MLPClassifier((24,), alpha=0.1, batch_size=512, learning_rate_init=0.005, max_iter=15, random_state=0)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        network.fit((features - mean) / spread, kinds, sample_weight=weights / weights.mean())
    painted = np.average(kinds == _LESION, weights=weights * (kinds != _GROUND))
    log.info(f"Learned from {len(samples)} masks, in which {painted:.1%} of the leaf is painted as lesion.")
    (first, last), (first_biases, last_biases) = network.coefs_, network.intercepts_
    return LearnedSegmenter(first.T / spread, first_biases - (mean / spread) @ first, last.T, last_biases)


def _sample(example: Example, size: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Most of a leaf is plainly healthy, so the sample favours lesions and their edges. Its weights undo that."""
    pixels = _Pixels(example.leaf)
    kinds = (example.mask.view(np.uint8) + example.lesions).take(pixels.places)
    chances = np.where(dilated(pixels.ruled | example.lesions, 3).take(pixels.places), 8.0, 1.0)
    chances = np.minimum(chances * size / chances.sum(), 1)
    drawn = rng.random(len(chances)) < chances
    return pixels.features(pixels.places[drawn], rng).T, kinds[drawn], 1 / (chances[drawn] * len(chances))
