"""Learning from painted examples: a small network sorts the pixels of a leaf into ground, healthy and lesion."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from plant_models.severity.cues import colours_of, cues_of
from plant_models.severity.leaf import Leaf
from plant_models.severity.painted import Example
from plant_models.severity.regions import Regions, dilated, resized

_GROUND, _HEALTHY, _LESION = range(3)
P: dict[str, Any] = {
    "n": 60_000,
    "hidden": (32, 16),
    "epochs": 12,
    "alpha": 1e-3,
    "lr": 5e-3,
    "batch": 512,
    "seed": 0,
    "cut": 0.5,
    "blur": 0.8,
}  # noqa
_CHUNK = 20_000


class _Pixels:
    """The pixels of a leaf and just beyond it, with their features. Only their own colour is at full resolution."""

    def __init__(self, leaf: Leaf) -> None:
        cues = cues_of(leaf)
        self.near = resized(dilated(cues.leaf, 1), leaf.mask)
        self.places = np.flatnonzero(self.near)
        depth = cv2.distanceTransform(cues.leaf.view(np.uint8), cv2.DIST_L2, 3)
        context = [*cues.spot, cues.vein, cues.patch, np.minimum(depth, 4), np.minimum(depth, 12)]
        context += [own - around for own, around in zip(cues.colours, cues.around, strict=True)]
        for each in (*cues.colours, cues.spot.yellowness + cues.spot.redness):
            context += [cv2.blur(each, (5, 5)) - each, cv2.blur(each, (13, 13)) - each]
        redness = cues.colours.redness
        context += [cv2.dilate(redness, np.ones((7, 7))) - redness, redness - cv2.erode(redness, np.ones((7, 7)))]
        self._context = cv2.merge(context)
        self._own = cv2.merge(colours_of(leaf.picture, leaf.light, cues.healthy)).reshape(-1, 3)

    def features(self, places: np.ndarray) -> np.ndarray:
        (height, width), (few_rows, few_columns, count) = self.near.shape, self._context.shape
        rows, columns = np.divmod(places, width)
        coarse = rows * few_rows // height * few_columns + columns * few_columns // width
        return np.hstack([self._own.take(places, axis=0), self._context.reshape(-1, count).take(coarse, axis=0)])


@dataclass(frozen=True)
class LearnedSegmenter:
    layers: list[tuple[np.ndarray, np.ndarray]]  # weights and biases, from features to a score for each kind of pixel

    def __call__(self, leaf: Leaf) -> tuple[np.ndarray, np.ndarray]:
        pixels = _Pixels(leaf)
        kinds = np.zeros(leaf.mask.shape, np.uint8)
        for places in np.split(pixels.places, range(_CHUNK, len(pixels.places), _CHUNK)):
            values = pixels.features(places)
            for weights, biases in self.layers[:-1]:
                values = np.maximum(values @ weights + biases, 0)
            kinds.ravel()[places] = (values @ self.layers[-1][0] + self.layers[-1][1]).argmax(axis=1)
        regions = Regions(kinds == _LESION)
        return kinds != _GROUND, regions.only(regions.areas >= 4)


def learn(examples: Iterable[Example], count: int) -> LearnedSegmenter:
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.neural_network import MLPClassifier

    rng = np.random.default_rng(P["seed"])
    samples = [_sample(example, P["n"] // count, rng) for example in examples]
    features, kinds, weights = (np.concatenate(part) for part in zip(*samples, strict=True))
    mean, spread = features.mean(axis=0), features.std(axis=0) + 1e-3
    network = MLPClassifier(
        P["hidden"],
        alpha=P["alpha"],
        batch_size=P["batch"],
        learning_rate_init=P["lr"],
        max_iter=P["epochs"],
        random_state=P["seed"],
    )
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        network.fit((features - mean) / spread, kinds, sample_weight=weights / weights.mean())
    layers = list(zip(network.coefs_, network.intercepts_, strict=True))
    first, biases = layers[0]
    layers[0] = first / spread[:, None], biases - (mean / spread) @ first
    return LearnedSegmenter(layers)


def _sample(example: Example, size: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    pixels = _Pixels(example.leaf)
    kinds = (example.mask.astype(np.uint8) + example.lesions).ravel()
    # Most of a leaf is plainly healthy, so the sample favours lesions and their edges, and the weights undo that.
    chances = np.where(dilated(example.lesions, 3).ravel()[pixels.places], P.get("fav", 5), 1.0)
    chances *= size / chances.sum()
    drawn = rng.random(len(chances)) < chances
    places = pixels.places[drawn]
    return pixels.features(places), kinds[places], 1 / np.minimum(chances[drawn], 1)
