"""What tells a lesion from healthy tissue, as a map for each cue.

The cues are ratios, in the white of the ground, so exposure and white balance change them little. They are made at one
size of leaf, so neither does the camera's resolution.
"""

from typing import NamedTuple

import cv2
import numpy as np

from plant_models.severity.ground import NOISE
from plant_models.severity.leaf import LEAF_PIXELS, Leaf
from plant_models.severity.light import redness_of
from plant_models.severity.regions import eroded, resized, shrunk

_MOST_PIXELS = 400_000
_VEIN_WIDTH = 11
_SPOT_WIDTH = 25
_SURROUNDINGS = 150
_SMOOTHING = cv2.getGaussianKernel(3, 0.7)
_ALONG = np.arange(-(_SPOT_WIDTH // 2), _SPOT_WIDTH // 2 + 1, 2)


class Colours(NamedTuple):
    redness: np.ndarray  # below 0 for green, 0 for yellow or grey, and above it for brown
    yellowness: np.ndarray
    darkness: np.ndarray  # 0 for the leaf's usual green


class Cues(NamedTuple):
    leaf: np.ndarray
    usual_redness: float
    sharp: Colours  # at the size of the leaf's picture; all the rest is at the cues' own
    colours: Colours
    around: Colours  # the same for each pixel's wide surroundings
    spot: Colours  # how much of each is there only in a small spot
    saturation: np.ndarray  # green less blue
    vein: np.ndarray  # yellowness in a narrow line
    patch: np.ndarray  # yellowness in something wider, above its surroundings

    @property
    def reduced(self) -> bool:
        return self.sharp is not self.colours


def cues_of(leaf: Leaf) -> Cues:
    pixels = min(LEAF_PIXELS * leaf.mask.size / np.count_nonzero(leaf.mask), _MOST_PIXELS)
    picture = shrunk(leaf.picture, pixels) if leaf.mask.size > 1.5 * pixels else leaf.picture
    mask, healthy = resized(leaf.mask, picture), leaf.green
    colours = _colours(_continued(picture, eroded(mask, 1), healthy * leaf.light), leaf.light, healthy)
    sharp = colours if picture is leaf.picture else _colours(leaf.picture, leaf.light, healthy)
    saturation = (colours.yellowness * cv2.exp(colours.darkness) - colours.redness).clip(0)
    around = Colours(*(_surroundings(each) for each in colours))
    spot = Colours(*(_spots(each) for each in colours))
    wide = _from_bytes(cv2.morphologyEx(_as_bytes(colours.yellowness), cv2.MORPH_OPEN, _VEIN))
    vein, patch = colours.yellowness - spot.yellowness - wide, wide - around.yellowness
    return Cues(mask, redness_of(healthy), sharp, colours, around, spot, saturation, vein.clip(0), patch.clip(0))


def _colours(picture: np.ndarray, light: np.ndarray, healthy: np.ndarray) -> Colours:
    red, green, blue = (
        cv2.sepFilter2D(channel, cv2.CV_32F, _SMOOTHING / white, _SMOOTHING)
        for channel, white in zip(cv2.split(picture), light, strict=True)
    )
    level, usual = (red + green + blue) / 3 + NOISE, float(healthy.mean()) + NOISE
    return Colours((red - green) / level, (red - blue) / usual, cv2.log(usual / level))


def _continued(picture: np.ndarray, mask: np.ndarray, far_colour: np.ndarray) -> np.ndarray:
    """With the leaf's colours spread over the ground, so that its margin is no contrast."""
    weights = mask[::3, ::3, None].astype(np.float32)
    sums = cv2.blur(picture[::3, ::3] * weights, (5, 5)) + 0.01 * far_colour
    spread = cv2.convertScaleAbs(sums / (cv2.blur(weights, (5, 5))[..., None] + 0.01))
    return cv2.copyTo(picture, mask.view(np.uint8), resized(spread, picture))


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
    return cv2.addWeighted(values, 70, values, 0, 100, dtype=cv2.CV_8U)


def _from_bytes(levels: np.ndarray) -> np.ndarray:
    return (levels - np.float32(100)) / 70


def _line(angle: float) -> np.ndarray:
    element = np.zeros((_SPOT_WIDTH, _SPOT_WIDTH), np.uint8)
    rows, columns = (np.round(_ALONG * side).astype(int) + _SPOT_WIDTH // 2 for side in (np.sin(angle), np.cos(angle)))
    element[rows, columns] = 1
    return element


_LINES = [_line(angle) for angle in np.linspace(0, np.pi, 8, endpoint=False)]
_VEIN = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (_VEIN_WIDTH, _VEIN_WIDTH))
