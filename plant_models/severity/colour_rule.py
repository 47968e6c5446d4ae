"""Finding lesions with no training: dead tissue, yellow spots, dark spots, and yellow patches with a sharp edge.

Veins, glare, shade and a gradual yellowing are not lesions. The limits were chosen on 50 coffee leaves with masks, on
healthy leaves of other crops, and by eye on diseased ones.
"""

import cv2
import numpy as np

from plant_models.severity.cues import Colours, Cues, colours_of, cues_of
from plant_models.severity.leaf import Leaf
from plant_models.severity.regions import Regions, dilated, eroded, filled, opened, resized

_RIM = 2  # these pixels are mixed with the ground
_STALK_RADIUS = 5
_LEAST_AREA = 4
_LEAST_SPECK = 9  # in the photo's own pixels


def segment_by_colour(leaf: Leaf) -> tuple[np.ndarray, np.ndarray]:
    cues = cues_of(leaf)
    blade = eroded(cues.leaf, _RIM) & dilated(opened(cues.leaf, _STALK_RADIUS), 2)
    if not blade.any():  # a narrow leaf, such as a grass's, is all stalk by that measure
        blade = cues.leaf
    lesions = _lesions(cues, blade)
    zoom = leaf.mask.shape[1] / blade.shape[1]
    sharp = colours_of(leaf.picture, leaf.light, cues.healthy) if zoom > 1.5 else cues.colours
    lesions = _trimmed(resized(lesions, sharp.redness), sharp, cues.around, zoom)
    if zoom > 1.5:
        lesions |= _specks(sharp, cues, blade & ~dilated(resized(lesions, blade), 2))
    regions = Regions(resized(lesions, leaf.mask) & leaf.mask)
    return leaf.mask, regions.only(regions.areas >= _LEAST_AREA)


def _lesions(cues: Cues, blade: np.ndarray) -> np.ndarray:
    # The limits move a little with a leaf that is yellowish or bluish all over.
    redness = cues.colours.redness - max(cues.usual_redness + 0.1, 0) + 0.3 * max(-0.35 - cues.usual_redness, 0)
    dead = _dead_tissue(cues, redness, blade)
    found = dead | _yellow_spots(cues, redness, blade) | _dark_spots(cues, redness, blade)
    found |= _yellow_patches(cues, redness, blade, dead)
    found |= filled(found) & (redness > -0.05) & cues.leaf  # the pale centre of a ring

    # A dull strip along the margin is what is left of a shadow.
    regions = Regions(found)
    inward, brown = regions.means(eroded(cues.leaf, 5)) > 0.4, regions.means(redness) > 0.25
    yellow = (regions.means(cues.colours.yellowness - cues.around.yellowness) > 0.1) & (regions.areas > 12)
    found = regions.only(inward | brown | yellow)
    return found | (dilated(found, _RIM) & cues.leaf & ~blade)


def _dead_tissue(cues: Cues, redness: np.ndarray, blade: np.ndarray) -> np.ndarray:
    """Brown, tan or grey: beyond yellow in hue, which neither shade nor glare changes."""
    _, yellowness, darkness = cues.colours
    green_less_blue = (yellowness * np.exp(darkness) - cues.colours.redness).clip(0)
    beyond = redness + 0.01 - 0.16 * green_less_blue - 0.3 * cues.vein.clip(0, 0.2)
    regions = Regions((beyond > 0) & blade)
    return regions.only((regions.means(beyond > 0.04) > 0.15) & (regions.areas >= _LEAST_AREA))


def _yellow_spots(cues: Cues, redness: np.ndarray, blade: np.ndarray) -> np.ndarray:
    strength = 0.8 * cues.spot.yellowness + cues.spot.redness
    regions = Regions(opened((strength > 0.19) & blade, 1))
    clear = regions.means(strength > max(0.24, 6 * _texture(strength, blade))) > 0.1
    return regions.only(clear & (regions.means(redness) > -0.15))


def _dark_spots(cues: Cues, redness: np.ndarray, blade: np.ndarray) -> np.ndarray:
    """JPEG keeps the darkness of a small spot, but little of its colour. A dark pit is greener than the leaf."""
    limit = max(0.14, 3.5 * _texture(cues.spot.darkness, blade))
    regions = Regions(opened((cues.spot.darkness > limit) & blade, 1))
    clear = regions.means(cues.spot.darkness > 1.6 * limit) > 0.1
    browner = (regions.means(cues.colours.redness - cues.around.redness) > -0.02) & (regions.means(redness) > -0.22)
    return regions.only(clear & browner)


def _yellow_patches(cues: Cues, redness: np.ndarray, blade: np.ndarray, dead: np.ndarray) -> np.ndarray:
    """Cut at several levels, since a patch may lie in a wider yellowing that has no edge."""
    strength = redness + 0.35 * cues.patch.clip(0, 0.5) + 0.5 * cues.spot.yellowness - 0.1 * cues.vein
    slope = cv2.morphologyEx(cv2.GaussianBlur(strength, (0, 0), 1), cv2.MORPH_GRADIENT, None)
    found = np.zeros_like(blade)
    for level, least_radius in ((0, 4), (0.04, 3), (0.08, 2)):
        regions = Regions(cut := opened((strength > level) & blade, least_radius))
        edge = cut & ~eroded(cut | ~blade, 1)
        sharpness = regions.means(slope * edge) / (regions.means(edge) + 2 / regions.areas)
        height = regions.means(strength) - level
        found |= regions.only((sharpness > 0.08 + 0.1 * height) & (height > 0.07) & (regions.means(dead) < 0.6))
    return found


def _texture(strength: np.ndarray, blade: np.ndarray) -> float:
    """How strong the spots of healthy tissue are: a wrinkled leaf in the sun is full of them."""
    return float(np.quantile(strength[blade][::7], 0.7))


def _trimmed(lesions: np.ndarray, colours: Colours, around: Colours, zoom: float) -> np.ndarray:
    """Without the green fringe that blur adds to a strong lesion. On a small one that is much of its area."""
    rise = colours.redness - resized(around.redness, lesions)
    peak = cv2.dilate(rise, np.ones((2 * round(2 * zoom) + 1,) * 2, np.uint8))
    return lesions & ((rise > 0.45 * peak) | (peak < 0.3) | (colours.redness > -0.02))


def _specks(sharp: Colours, cues: Cues, free: np.ndarray) -> np.ndarray:
    """Lesions too small for the cues, from the photo's own pixels. They must be plain, since so is noise."""
    redder, yellower, darker = (
        own - resized(coarse - spot, own) for own, coarse, spot in zip(sharp, cues.colours, cues.spot, strict=True)
    )
    strength = np.maximum(redder + 0.5 * yellower, redder + 0.5 * darker)
    candidates = (strength > 0.25) & (sharp.redness > -0.08) & resized(free & (cues.vein < 0.15), strength)
    regions = Regions(opened(candidates, 1))
    clear = (regions.means(strength > 0.4) > 0.2) & (regions.means(sharp.redness) > 0)
    return regions.only(clear & (regions.areas >= _LEAST_SPECK))
