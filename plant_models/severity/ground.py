"""The plain ground that a leaf lies on, and how each pixel differs from it.

Colours are compared as logarithms, where exposure and white balance only add a constant.
"""

from typing import NamedTuple

import cv2
import numpy as np

from plant_models.severity.regions import resized, shrunk

# Grey levels added before a logarithm or a ratio, so that the tint of a near-black pixel is near neutral.
NOISE = 12
_FITTED_PIXELS = 2000
# From the logarithms of red, green and blue to the fields of `Contrast`.
_AXES = np.array([[-1 / 3, -1 / 3, -1 / 3], [-0.5, 1, -0.5], [1, 0, -1]], np.float32)


class Contrast(NamedTuple):
    darker: np.ndarray
    greener: np.ndarray
    warmer: np.ndarray  # more red and less blue


def tint(colours: np.ndarray) -> Contrast:
    """Against grey, for one colour or a list of them."""
    return Contrast(*_AXES @ np.log(colours.T + np.float32(NOISE)))


def fit_ground(picture: np.ndarray) -> np.ndarray:
    """A small picture of the ground alone, with the slow changes of its light.

    It starts from the least leaf-like colour at the photo's edge, so the leaf may cover much of that edge.
    """
    small = shrunk(picture, _FITTED_PIXELS)
    y, x = (axis.ravel() for axis in np.mgrid[-1 : 1 : small.shape[0] * 1j, -1 : 1 : small.shape[1] * 1j])
    terms = np.stack([np.ones_like(x), x, y, x * x, x * y, y * y], axis=1)
    logs = np.log(small.reshape(-1, 3) + np.float32(NOISE))
    _, greener, warmer = _AXES @ logs.T
    leaflike, edge = greener + 0.3 * warmer, np.maximum(abs(x), abs(y)) > 0.9
    seeds = edge & (leaflike < np.quantile(leaflike[edge], 0.15) + 0.12)
    centre = np.median(logs[seeds], axis=0)
    fitted = np.broadcast_to(centre, logs.shape)
    for _ in range(3):
        near = (abs((logs - fitted) @ _AXES.T) < (0.45, 0.06, 0.15)).all(axis=1)
        known = terms[near]
        fitted = centre + terms @ np.linalg.solve(known.T @ known + np.eye(6), known.T @ (logs[near] - centre))
    return (np.exp(fitted) - NOISE).clip(1, 255).reshape(small.shape).astype(np.float32)


def colour_of(ground: np.ndarray) -> np.ndarray:
    return np.array(cv2.mean(ground)[:3], np.float32)


def contrast(picture: np.ndarray, ground: np.ndarray) -> Contrast:
    """The tint is compared with that of the ground in a shadow as dark as the pixel, so a shadow has none."""
    colours = [channel.astype(np.float32) for channel in cv2.split(picture)]
    grounds = [resized(channel, picture) for channel in cv2.split(ground)]
    level, ground_level = ((red + green + blue) / 3 for red, green, blue in (colours, grounds))
    # The tint of a black ground is noise, which must not be scaled up.
    shade = np.minimum(level / ground_level, 1.2)
    grey = level - shade * ground_level + NOISE
    red, green, blue = (
        cv2.log((own + NOISE) / (theirs * shade + grey)) for own, theirs in zip(colours, grounds, strict=True)
    )
    return Contrast(cv2.log((ground_level + NOISE) / (level + NOISE)), green - (red + blue) / 2, red - blue)
