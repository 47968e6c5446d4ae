"""What tells a lesion from healthy tissue, as a map for each cue.

The cues are ratios, in the white of the ground, so exposure and white balance change them little. They are made at one
size of leaf, so neither does the camera's resolution.
"""

from typing import NamedTuple

import cv2
import numpy as np

from plant_models.severity.ground import NOISE
from plant_models.severity.leaf import Leaf, redness_of, usual_green
from plant_models.severity.regions import eroded, resized, shrunk

_LEAF_PIXELS = 45_000  # lengths in pixels, here and wherever the cues are used, are for a leaf of this size
_MOST_PIXELS = 400_000
_VEIN_WIDTH = 11
_SPOT_WIDTH = 25
_SURROUNDINGS = 150
_ALONG = np.arange(-(_SPOT_WIDTH // 2), _SPOT_WIDTH // 2 + 1, 2)


class Colours(NamedTuple):
    redness: np.ndarray  # below 0 for green, 0 for yellow or grey, and above it for brown
    yellowness: np.ndarray
    darkness: np.ndarray  # 0 for the leaf's usual green


class Cues(NamedTuple):
    leaf: np.ndarray
    healthy: np.ndarray  # the leaf's usual green
    colours: Colours
    around: Colours  # the same for each pixel's wide surroundings
    spot: Colours  # how much of each is there only in a small spot
    vein: np.ndarray  # yellowness in a narrow line
    patch: np.ndarray  # yellowness in something wider, above its surroundings

    @property
    def usual_redness(self) -> float:
        return redness_of(self.healthy)


def cues_of(leaf: Leaf) -> Cues:
    picture = shrunk(leaf.picture, min(_LEAF_PIXELS * leaf.mask.size / np.count_nonzero(leaf.mask), _MOST_PIXELS))
    mask = resized(leaf.mask, picture)
    healthy = usual_green(picture[mask][::7] / leaf.light)
    colours = colours_of(_continued(picture, eroded(mask, 1), healthy * leaf.light), leaf.light, healthy)
    around = Colours(*(_surroundings(each) for each in colours))
    spot = Colours(*(_spots(each) for each in colours))
    wide = _from_bytes(cv2.morphologyEx(_as_bytes(colours.yellowness), cv2.MORPH_OPEN, _VEIN))
    vein, patch = colours.yellowness - spot.yellowness - wide, wide - around.yellowness
    return Cues(mask, healthy, colours, around, spot, vein.clip(0), patch.clip(0))


def colours_of(picture: np.ndarray, light: np.ndarray, healthy: np.ndarray) -> Colours:
    smooth = cv2.GaussianBlur(picture.astype(np.float32), (3, 3), 0.7)
    axes = np.array([[1, -1, 0], [1, 0, -1], [1 / 3, 1 / 3, 1 / 3]]) / light
    red_less_green, red_less_blue, level = cv2.split(cv2.transform(smooth, axes))
    level, usual = level + NOISE, float(healthy.mean()) + NOISE
    return Colours(red_less_green / level, red_less_blue / usual, cv2.log(usual / level))


def _continued(picture: np.ndarray, mask: np.ndarray, far_colour: np.ndarray) -> np.ndarray:
    """With the leaf's colours spread over the ground, so that its margin is no contrast."""
    weights = mask.astype(np.float32)
    total = cv2.blur(weights, (15, 15)) + 0.01
    channels = zip(cv2.split(picture), far_colour.tolist(), strict=True)
    spread = cv2.merge([(cv2.blur(each * weights, (15, 15)) + 0.01 * far) / total for each, far in channels])
    return cv2.copyTo(picture, mask.view(np.uint8), cv2.convertScaleAbs(spread))


def _surroundings(values: np.ndarray) -> np.ndarray:
    step = 6
    medians = cv2.medianBlur(_as_bytes(values[::step, ::step]), _SURROUNDINGS // step | 1)
    return resized(_from_bytes(medians), values)


def _spots(values: np.ndarray) -> np.ndarray:
    """How far each pixel stands above the longest line through it. A vein or a crease is a line, so it does not."""
    levels = _as_bytes(values)
    lines = np.maximum.reduce([cv2.morphologyEx(levels, cv2.MORPH_OPEN, line) for line in _LINES])
    return (levels - lines) / np.float32(70)


def _as_bytes(values: np.ndarray) -> np.ndarray:
    """OpenCV's wide medians need bytes, and its morphology is several times faster on them."""
    return (values * 70 + 100.5).clip(0, 255).astype(np.uint8)


def _from_bytes(levels: np.ndarray) -> np.ndarray:
    return (levels - np.float32(100)) / 70


def _line(angle: float) -> np.ndarray:
    element = np.zeros((_SPOT_WIDTH, _SPOT_WIDTH), np.uint8)
    rows, columns = (np.round(_ALONG * side).astype(int) + _SPOT_WIDTH // 2 for side in (np.sin(angle), np.cos(angle)))
    element[rows, columns] = 1
    return element


_LINES = [_line(angle) for angle in np.linspace(0, np.pi, 8, endpoint=False)]
_VEIN = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (_VEIN_WIDTH, _VEIN_WIDTH))
