"""Finding the leaves on a plain ground, or the reason that it cannot be done.

A leaf is what differs from the ground in tint. Where the tint is in doubt, the outline follows the sharpest edge.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from plant_models.severity.ground import colour_of, contrast, fit_ground, tint
from plant_models.severity.light import is_green, light_and_green
from plant_models.severity.regions import Regions, dilated, eroded, filled, hulls, opened, resized, shrunk

NO_GREEN = "No green leaf was found. Photograph it on white paper, in good light."
NO_GROUND = "Too little plain ground shows around the leaf. Lay it on white paper, with a margin."
BUSY_GROUND = "The ground is not plain. Lay the leaf on white paper."

# Lengths in pixels, wherever lesions are sought, are for a leaf of this area. A much smaller one is enlarged.
LEAF_PIXELS = 45_000
_WELL_EXPOSED = 160  # the brightest part of a photo
_OUTLINE_PIXELS = 33_000
_CLOSE_OUTLINE_PIXELS = 250_000
_MEASURED_PIXELS = 6_000_000  # in the box around the leaf
_GROUND, _LEAF = 1, 2
# Shares of the photo, of the leaf, and of one side of the photo.
_LEAST_LEAF, _LEAST_GREEN, _MOST_OF_A_SIDE = 0.003, 0.05, 0.95
_LEAST_LEAF_PIXELS = 100
_GREENEST_GROUND = 0.22
_MOST_CLUTTER = 0.4


class NoLeaf(Exception):
    """Its text is the reason, for the user."""


@dataclass(frozen=True)
class Leaf:
    """The part of a photo that holds its leaf, or all its leaves."""

    box: tuple[slice, slice]  # where that is in the photo
    picture: np.ndarray
    mask: np.ndarray
    green: np.ndarray  # its healthy colour, in white light
    light: np.ndarray  # what to divide `picture` by for that light


def find_leaf(photo: np.ndarray) -> Leaf:
    small = shrunk(photo, _OUTLINE_PIXELS)
    gain = float(np.clip(_WELL_EXPOSED / (np.quantile(small[::4, ::4], 0.98) + 1), 1, 4))
    small = cv2.convertScaleAbs(small, alpha=gain)
    ground = fit_ground(small)
    mask = _outline(small, ground)
    if np.count_nonzero(mask) < max(_LEAST_LEAF * mask.size, _LEAST_LEAF_PIXELS):
        raise NoLeaf(NO_GREEN)
    colours = small.reshape(-1, 3)[np.flatnonzero(mask)[::7]].astype(np.float32)
    light, green = light_and_green(colour_of(ground), colours)
    _check(small, ground, mask, colours / light)

    near = _box(mask)
    rows, columns = (
        slice(part.start * whole // few, -(-part.stop * whole // few))
        for part, few, whole in zip(near, small.shape, photo.shape, strict=False)
    )
    picture, mask = shrunk(photo[rows, columns], _MEASURED_PIXELS), mask[near]
    if photo.size > 6 * small.size:
        closer = cv2.convertScaleAbs(shrunk(picture, _CLOSE_OUTLINE_PIXELS), alpha=gain)
        finer = _outline(closer, resized(ground, small)[near])
        mask = finer & resized(dilated(mask, 2), closer) | resized(eroded(mask, 2), closer)
    if np.count_nonzero(mask) < _LEAST_LEAF_PIXELS:
        raise NoLeaf(NO_GREEN)
    zoom = np.sqrt(LEAF_PIXELS / (mask.mean() * picture[..., 0].size))
    if zoom > 1.3:
        picture = cv2.resize(picture, None, fx=min(zoom, 3), fy=min(zoom, 3), interpolation=cv2.INTER_CUBIC)
    return Leaf((rows, columns), picture, resized(mask, picture), green, light / gain)


def _outline(picture: np.ndarray, ground: np.ndarray) -> np.ndarray:
    darker, greener, warmer = contrast(cv2.GaussianBlur(picture, (3, 3), 0.7), ground)
    # A shadow on coloured paper is greyer than the paper, and a leaf throws some of its own colour into its shadow.
    paper = tint(colour_of(ground))
    greener, warmer = greener + 0.4 * np.minimum(paper.greener, 0), warmer + 0.3 * np.minimum(paper.warmer, 0)
    # How like a soft shadow a pixel is in brightness. There it takes more tint to be leaf.
    pale = np.minimum(darker / 0.25, (1 - darker) / 0.7).clip(0, 1)
    green = (greener > 0.08) & (greener > 0.08 + 0.12 * warmer * pale)
    redder = warmer / 2 - greener
    dead = (warmer > 0.27 + 0.23 * pale) | (redder > 0.15 + 0.15 * pale) | (darker < -0.7)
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


def _check(picture: np.ndarray, ground: np.ndarray, mask: np.ndarray, colours: np.ndarray) -> None:
    """`colours` are some of the leaf's, in white light."""
    # Blurred, so that the grain of paper or cloth does not count.
    blurred = cv2.GaussianBlur(shrunk(picture, _OUTLINE_PIXELS / 4), (0, 0), 0.85)
    around = eroded(~resized(mask, blurred), 3)
    sides = [side.mean() for side in (mask[0], mask[-1], mask[:, 0], mask[:, -1])]
    paper = colour_of(ground)
    if max(sides) > _MOST_OF_A_SIDE or around.mean() < 0.03 or tint(paper).greener > _GREENEST_GROUND:
        raise NoLeaf(NO_GROUND)
    _, greener, warmer = contrast(blurred, ground)
    steps = cv2.morphologyEx(cv2.cvtColor(blurred, cv2.COLOR_RGB2GRAY), cv2.MORPH_GRADIENT, None)
    uneven = (steps > 0.06 * (paper.mean() + 60))[around].mean()
    coloured = ((abs(greener) > 0.06) | (abs(warmer) > 0.2))[around].mean()
    green, bluish = is_green(colours).mean(), (colours[:, 2] > 0.95 * colours[:, :2].max(axis=1)).mean()
    # A thing that is cut off, is not green or is tiny needs a plainer ground to be believed.
    doubt = 0.3 * np.mean(sides) + 0.4 * max(0.7 - green, 0) + 5 * max(0.05 - mask.mean(), 0)
    if uneven + coloured + doubt > _MOST_CLUTTER:
        raise NoLeaf(BUSY_GROUND if green > _LEAST_GREEN else NO_GREEN)
    if green < max(_LEAST_GREEN, bluish / 2):
        raise NoLeaf(NO_GREEN)


def _box(mask: np.ndarray) -> tuple[slice, slice]:
    left, top, width, height = cv2.boundingRect(dilated(mask, 4).view(np.uint8))
    return slice(top, top + height), slice(left, left + width)
