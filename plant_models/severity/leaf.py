"""Finding the leaves on a plain ground, or the reason that it cannot be done.

A leaf is what differs from the ground in tint. Where the tint is in doubt, the outline follows the sharpest edge.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from plant_models.severity.ground import NOISE, contrast, fit_ground, light_of, tint
from plant_models.severity.regions import Regions, dilated, eroded, filled, hulls, opened, resized, shrunk

NO_GREEN = "No green leaf was found. Photograph it on white paper, in good light."
NO_GROUND = "Too little plain ground shows around the leaf. Lay it on white paper, with a margin."
BUSY_GROUND = "The ground is not plain. Lay the leaf on white paper."

_OUTLINE_PIXELS = 50_000
_CLOSE_OUTLINE_PIXELS = 250_000
_MEASURED_PIXELS = 6_000_000  # in the box around the leaf
_GROUND, _LEAF = 1, 2
# Shares of the photo, of the leaf, and of the photo's edge.
_LEAST_LEAF, _LEAST_GREEN, _MOST_AT_EDGE = 0.003, 0.05, 0.65
_GREENEST_GROUND = 0.22
_REDDEST_GREEN = -0.15
_MOST_CLUTTER = 0.4


class NoLeaf(Exception):
    """Its text is the reason, for the user."""


@dataclass(frozen=True)
class Leaf:
    """The part of a photo that holds its leaf, or all its leaves."""

    box: tuple[slice, slice]  # where that is in the photo
    picture: np.ndarray
    mask: np.ndarray
    ground: np.ndarray  # small, as from `fit_ground`
    light: np.ndarray


def find_leaf(photo: np.ndarray) -> Leaf:
    small = shrunk(photo, _OUTLINE_PIXELS)
    ground = resized(fit_ground(small), small)
    mask = _outline(small, ground)
    if mask.mean() < _LEAST_LEAF:
        raise NoLeaf(NO_GREEN)
    light = _believable(light_of(ground), small[mask][::7])
    _check(small, ground, light, mask)
    near = _box(mask)
    box = tuple(
        slice(part.start * whole // few, -(-part.stop * whole // few))
        for part, few, whole in zip(near, small.shape, photo.shape, strict=False)
    )
    picture, ground, mask = shrunk(photo[box], _MEASURED_PIXELS), ground[near], mask[near]
    if photo.size > 4 * small.size:
        closer = shrunk(picture, _CLOSE_OUTLINE_PIXELS)
        mask = _outline(closer, ground) & resized(dilated(mask, 2), closer) | resized(eroded(mask, 2), closer)
    return Leaf((box[0], box[1]), picture, resized(mask, picture), ground, light)


def _outline(picture: np.ndarray, ground: np.ndarray) -> np.ndarray:
    darker, greener, warmer = contrast(cv2.GaussianBlur(picture, (3, 3), 0.7), ground)
    # A shadow on coloured paper is greyer than the paper, and a leaf throws some of its own colour into its shadow.
    paper = tint(np.array(cv2.mean(ground)[:3], np.float32))
    greener, warmer = greener + 0.4 * min(paper.greener, 0), warmer + 0.3 * min(paper.warmer, 0)
    pale = 1 - ((darker - 0.3) / 0.7).clip(0, 1)
    green = (greener > 0.08) & (greener > 0.08 + 0.12 * warmer * pale)
    redder = warmer / 2 - greener
    dead = (warmer > 0.27 + 0.33 * pale) | (redder > 0.15 + 0.15 * pale) | (darker < -0.7)
    bare = (greener < 0.04) & (warmer < 0.14 + 0.16 * pale) & (redder < 0.1 + 0.05 * pale) & (darker > -0.45)
    if not green.any():
        return green
    # A shadow beside the leaf may be tinted too, but it is smooth, and darker or far less green than the leaf.
    usual_darker, usual_greener = (np.median(each[green][::5]) for each in (darker, greener))
    unlike_leaf = (darker > usual_darker + 0.4) | (greener < 0.35 * usual_greener)
    olive = (redder > -0.1) & (redder < 0.17) & (warmer < 0.65) & (darker > 0.3)
    black = (darker > usual_darker + 0.8) & (redder < 0.3) & (abs(warmer) < 0.4) & (greener < 0.25)
    smooth = cv2.morphologyEx(darker, cv2.MORPH_GRADIENT, None) < 0.15
    shadows = Regions(opened((unlike_leaf & olive | black) & smooth, 1))
    bare |= shadows.only(shadows.means(dilated(~filled((green | dead) & ~bare), 5)) > 0.05)

    markers = np.zeros(green.shape, np.int32)
    markers[eroded((green | dead) & ~bare & ~black, 1)] = _LEAF
    markers[eroded(bare, 1)] = _GROUND
    # OpenCV's watershed gives up the outermost pixels, and marks the line between two sides with -1.
    padded = (cv2.copyMakeBorder(each, 1, 1, 1, 1, cv2.BORDER_REPLICATE) for each in (picture, markers))
    markers = cv2.watershed(*padded)[1:-1, 1:-1]
    mask = ((markers == _LEAF) | ((markers < 0) & (green | dead))) & ~bare

    # A label, a coin or a crumb is no leaf.
    things = Regions(filled(mask))
    greens = things.means(green)
    leaflike = things.areas * (greens > 0.1)
    whole = things.only(leaflike > 0.03 * leaflike.max(initial=0))
    # A grey lesion on the margin has a shadow's colour, but it lies within the leaf's outline and a shadow beyond it.
    dull = Regions(opened(~whole & (darker > 0.3), 2))
    inside, reddish = dull.means(hulls(whole)), dull.means(redder) > 0.07
    whole = filled(
        whole
        | dilated(
            dull.only((inside > 0.7) & reddish & (dull.means(black) < 0.3) & (dull.means(darker) > usual_darker - 0.3)),
            1,
        )
    )
    # What the leaf encloses is a lesion, unless it looks just like the ground, or like a shadow on it.
    holes = Regions(whole & ~mask)
    like_ground = holes.means((abs(darker) < 0.2) & (abs(greener) < 0.04) & (abs(warmer) < 0.08))
    return whole & ~holes.only(like_ground > 0.3)


def _check(picture: np.ndarray, ground: np.ndarray, light: np.ndarray, mask: np.ndarray) -> None:
    # Blurred, so that the grain of paper or cloth does not count.
    blurred = cv2.GaussianBlur(shrunk(picture, 12_000), (0, 0), 1)
    around = eroded(~resized(mask, blurred), 3)
    at_edge = np.concatenate([mask[0], mask[-1], mask[:, 0], mask[:, -1]]).mean()
    paper = np.array(cv2.mean(ground)[:3])
    if at_edge > _MOST_AT_EDGE or around.mean() < 0.03 or tint(paper).greener > _GREENEST_GROUND:
        raise NoLeaf(NO_GROUND)
    _, greener, warmer = contrast(blurred, ground)
    steps = cv2.morphologyEx(cv2.cvtColor(blurred, cv2.COLOR_RGB2GRAY), cv2.MORPH_GRADIENT, None)
    uneven = (steps > 0.06 * (paper.mean() + 60))[around].mean()
    coloured = ((abs(greener) > 0.06) | (abs(warmer) > 0.2))[around].mean()
    # The more of the leaf is out of the frame, or is not green, the plainer the ground must be for it to be believed.
    green = is_green(picture[mask][::7] / light).mean()
    if uneven + coloured + 0.3 * at_edge + 0.4 * max(0.7 - green, 0) > _MOST_CLUTTER:
        raise NoLeaf(BUSY_GROUND if green > _LEAST_GREEN else NO_GREEN)
    if green < _LEAST_GREEN:
        raise NoLeaf(NO_GREEN)


def is_green(colours: np.ndarray) -> np.ndarray:
    """From yellowish green to bluish green, for a list of colours in white light."""
    red, green, blue = colours.T
    return (green > 0.97 * red) & (green > 1.02 * blue) & (green > 0.54 * (red + blue) + 2)


def usual_green(colours: np.ndarray) -> np.ndarray:
    """From the greener part of what is green, so that it holds on a leaf that is mostly diseased."""
    green = colours[found] if (found := is_green(colours)).any() else colours
    hue = np.arctan2(green[:, 0] - green[:, 1], green[:, 1] - green[:, 2])
    return np.median(green[hue <= np.quantile(hue, 0.7)], axis=0)


def redness_of(colour: np.ndarray) -> float:
    return float((colour[0] - colour[1]) / (colour.mean() + NOISE))


def _believable(light: np.ndarray, colours: np.ndarray) -> np.ndarray:
    """Pale blue paper looks like white in a blue light, but to correct for that would turn the leaf yellow."""
    green = usual_green(colours.astype(np.float32))
    most = max(redness_of(green), _REDDEST_GREEN)
    return next(light**share for share in (1, 0.8, 0.6, 0.4, 0.2, 0) if redness_of(green / light**share) <= most)


def _box(mask: np.ndarray) -> tuple[slice, slice]:
    left, top, width, height = cv2.boundingRect(dilated(mask, 4).view(np.uint8))
    return slice(top, top + height), slice(left, left + width)
