"""What describes a superpixel: the paper's mean colour, or our measures of colour, texture and shape."""

from collections.abc import Callable
from itertools import pairwise

import cv2
import numpy as np
from scipy.sparse import csc_array

FEATURE_COUNTS = {"rgb": 3, "rich": 93}
# Gaussian scales, in pixels. Each neighbouring pair gives one band of spot sizes.
_SCALES = (0.7, 1.5, 3.5)
# Lab hue angles from red through yellow to green, in radians.
_HUE_STEP = 0.3
_HUES = 0.6 + _HUE_STEP * np.arange(8, dtype=np.float32)
_FULL_CHROMA = 15

# From maps (row, column, channel) to their means in each region.
Mean = Callable[[np.ndarray], np.ndarray]


def node_features(pixels: np.ndarray, regions: np.ndarray, kind: str) -> np.ndarray:
    flat = regions.ravel()
    areas = np.bincount(flat)
    averaging = csc_array(((1 / areas).astype(np.float32)[flat], flat, np.arange(flat.size + 1)))

    def mean(maps: np.ndarray) -> np.ndarray:
        return averaging @ maps.reshape(flat.size, -1)

    rgb = pixels.astype(np.float32)
    if kind == "rgb":
        return mean(rgb / 127.5 - 1)
    lab = cv2.cvtColor(rgb / 255, cv2.COLOR_RGB2LAB)
    blurred = [lab, *(cv2.GaussianBlur(lab, (0, 0), scale) for scale in _SCALES)]
    places = np.moveaxis(np.indices(regions.shape, np.float32), 0, -1) / len(regions)
    features = [
        *(measure for colours in (rgb, lab) for measure in (mean(colours), _log(_spread(colours, mean)))),
        _hues(lab, mean),
        *(measure for finer, coarser in pairwise(blurred) for measure in _spots(finer - coarser, mean)),
        *(measure for picture in (lab, blurred[2]) for measure in _edges(picture, mean)),
        np.log(areas / flat.size)[:, None],
        _spread(places, mean),
    ]
    return np.concatenate(features, axis=1, dtype=np.float32)


def _spread(maps: np.ndarray, mean: Mean) -> np.ndarray:
    return np.sqrt(np.maximum(mean(maps * maps) - mean(maps) ** 2, 0))


def _log(strength: np.ndarray) -> np.ndarray:
    """Texture strengths span orders of magnitude."""
    return np.log(strength + 0.05)


def _hues(lab: np.ndarray, mean: Mean) -> np.ndarray:
    """A soft histogram of hue, with a last bin for grey. A small lesion shows here, though it hardly moves the mean."""
    a, b = lab[..., 1], lab[..., 2]
    colourful = np.minimum(np.sqrt(a * a + b * b) / _FULL_CHROMA, 1)
    hue = np.arctan2(b, a)
    bins = [colourful * np.maximum(1 - np.abs(hue - centre) / _HUE_STEP, 0) for centre in _HUES]
    return np.sqrt(mean(cv2.merge([*bins, 1 - colourful])))


def _spots(band: np.ndarray, mean: Mean) -> list[np.ndarray]:
    """The strength of spots of each sign in each channel, and how the channels go together, as dark with red."""
    sides = np.maximum(band, 0), np.maximum(-band, 0)
    energy = np.sqrt(mean(band * band))
    correlations = mean(band * cv2.merge([band[..., index] for index in (2, 0, 1)])) / (
        energy * np.roll(energy, 1, axis=1) + 1e-3
    )
    return [*(_log(measure) for side in sides for measure in (mean(side), _spread(side, mean))), correlations]


def _edges(picture: np.ndarray, mean: Mean) -> list[np.ndarray]:
    """From each channel's structure tensor: edge strength across and along the grain, and how streaky the grain is."""
    dx, dy = cv2.Sobel(picture, cv2.CV_32F, 1, 0), cv2.Sobel(picture, cv2.CV_32F, 0, 1)
    xx, yy, xy = mean(dx * dx), mean(dy * dy), mean(dx * dy)
    total, aligned = xx + yy + 1e-3, np.hypot(xx - yy, 2 * xy)
    return [
        _log(np.sqrt(total + aligned)),
        _log(np.sqrt(np.maximum(total - aligned, 0))),
        aligned / total,
        (xx - yy) / total,
    ]
