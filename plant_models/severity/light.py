"""The colour and strength of the light, from the ground and from the leaf's own green."""

import numpy as np

from plant_models.severity.ground import NOISE, tint

_USUAL_LEVEL = 70  # of a leaf that is well exposed
_DIMMEST_LEVEL = 15
_LAMP = np.array([1.3, 1, 0.75], np.float32)
_USUAL_REDNESS, _REDDEST = -0.23, -0.15  # of healthy leaves in white light


def light_and_green(paper: np.ndarray, colours: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """What to divide colours by for white light of the usual strength, and the leaf's healthy green in that light.

    Args:
        paper: The ground's colour. A white or grey one shows the light's; a black or a strongly coloured one does not.
        colours: Some of the leaf's pixels.
    """
    _, greener, warmer = tint(paper)
    # White paper under a lamp is far brighter than the leaf, and brown card is not.
    warmest = 0.9 if paper.mean() > 2.1 * colours.mean() else 0.3
    shows_light = paper.mean() > 40 and abs(greener) < 0.25 and -0.45 < warmer < warmest
    suggested = paper / paper.mean() if shows_light else np.ones(3, np.float32)
    green = _usual_green(colours / suggested) * suggested
    strength = max(float(green.mean()), _DIMMEST_LEVEL) / _USUAL_LEVEL
    green = green / strength
    if shows_light:
        # Pale blue paper looks like white in a blue light, but to correct for that would turn the leaf yellow.
        most = max(redness_of(green), _REDDEST)
        lights = [suggested**share for share in np.linspace(1, 0, 6, dtype=np.float32)]
    else:
        most = _USUAL_REDNESS
        lights = [_LAMP**share for share in np.linspace(0, 1, 9, dtype=np.float32)]
    light = next((each for each in lights if redness_of(green / each) <= most), lights[-1])
    return light * strength, green / light


def redness_of(colour: np.ndarray) -> float:
    return float((colour[0] - colour[1]) / (colour.mean() + NOISE))


def is_green(colours: np.ndarray) -> np.ndarray:
    """From yellowish green to bluish green, for a list of colours in white light."""
    red, green, blue = colours.T
    return (green > 0.97 * red) & (green > 1.02 * blue) & (green > 0.54 * (red + blue) + 2)


def _usual_green(colours: np.ndarray) -> np.ndarray:
    """From the greener part of what is green, so that it holds on a leaf that is mostly diseased."""
    green = colours[found] if (found := is_green(colours)).any() else colours
    hue = np.arctan2(green[:, 0] - green[:, 1], green[:, 1] - green[:, 2])
    return np.median(green[hue <= np.quantile(hue, 0.7)], axis=0)
