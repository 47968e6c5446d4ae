"""Finding lesions with no training: dead tissue, yellow spots, dark spots, and yellow patches with a sharp edge.

Veins, glare, shade and a gradual yellowing are not lesions. The limits were chosen on 50 coffee leaves with masks, on
healthy leaves of other crops, and by eye on diseased ones.
"""

from typing import NamedTuple

import cv2
import numpy as np

from plant_models.severity.cues import Cues, cues_of
from plant_models.severity.leaf import Leaf
from plant_models.severity.regions import GRAIN, Regions, dilated, eroded, filled, opened, resized, without_grain

_RIM = 2  # these pixels are mixed with the ground
_STALK_RADIUS = 7
_LEAST_SPECK = 9  # in the photo's own pixels


class Findings(NamedTuple):
    lesions: np.ndarray  # at the size of the leaf's picture; the others are at the cues'
    dead: np.ndarray
    blade: np.ndarray


def segment_by_colour(leaf: Leaf) -> tuple[np.ndarray, np.ndarray]:
    return leaf.mask, without_grain(apply_rule(cues_of(leaf)).lesions & leaf.mask)


def apply_rule(cues: Cues) -> Findings:
    blade = _blade(cues)
    # The limits move a little with a leaf that is yellowish or bluish all over.
    redness = cues.colours.redness - max(cues.usual_redness + 0.1, 0) + 0.3 * max(-0.35 - cues.usual_redness, 0)
    dead = _dead_tissue(cues, redness, blade)
    found = dead | _yellow_spots(cues, redness, blade) | _dark_spots(cues, redness, blade)
    found |= _yellow_patches(cues, redness, blade, dead)
    found |= filled(found) & (redness > -0.05) & cues.leaf  # the pale centre of a ring
    found = _without_shadows(found, cues, redness)
    found = _trimmed(found | (dilated(found, _RIM) & cues.leaf & ~blade), cues)
    return Findings(_in_detail(found, cues, blade) if cues.reduced else found, dead, blade)


def _in_detail(found: np.ndarray, cues: Cues, blade: np.ndarray) -> np.ndarray:
    """A small lesion is outlined better in the photo's own pixels, if it shows there."""
    regions = Regions(found)
    small = regions.areas < 30
    specks = _specks(cues, blade & ~dilated(regions.only(~small), 2))
    redrawn = small & (regions.means(resized(specks.astype(np.float32), found)) > 0.15)
    return specks | resized(regions.only(~redrawn), specks)


def _blade(cues: Cues) -> np.ndarray:
    """The leaf without its stalk and its rim."""
    inner = eroded(cues.leaf, _RIM)
    blade = inner & dilated(opened(cues.leaf, _STALK_RADIUS), 2)
    # By that measure a leaf of grass is all stalk.
    return blade if np.count_nonzero(blade) > 0.5 * np.count_nonzero(inner) else cues.leaf


def _without_shadows(found: np.ndarray, cues: Cues, redness: np.ndarray) -> np.ndarray:
    """A dull strip along the margin is what is left of a shadow."""
    regions = Regions(found)
    black = regions.means(cues.colours.darkness) > 0.7
    inward = regions.means(eroded(cues.leaf, 5)) > np.where(black, 0.85, 0.4)
    brown = regions.means(redness) > 0.25
    yellow = (regions.means(cues.colours.yellowness - cues.around.yellowness) > 0.1) & (regions.areas > 12)
    return regions.only(inward | brown | yellow)


def _dead_tissue(cues: Cues, redness: np.ndarray, blade: np.ndarray) -> np.ndarray:
    """Brown, tan or grey: beyond yellow in hue, which neither shade nor glare changes."""
    beyond = redness + 0.01 - 0.19 * cues.saturation - 0.5 * cues.vein.clip(0, 0.25)
    regions = Regions((beyond > 0) & blade)
    clear = (regions.means(beyond > 0.04) > 0.15) & (regions.areas > GRAIN)
    # Where a black lesion is mixed with the leaf, the colour is the leaf's, so its edge goes by darkness.
    darkest = cv2.dilate(cues.colours.darkness * regions.only(clear & (regions.areas > 40)), None)
    return regions.only(clear) | ((darkest > 0.3) & (cues.colours.darkness > 0.45 * darkest) & blade)


def _yellow_spots(cues: Cues, redness: np.ndarray, blade: np.ndarray) -> np.ndarray:
    strength = 0.8 * cues.spot.yellowness + cues.spot.redness
    regions = Regions(opened((strength > 0.19) & blade, 1))
    clear = regions.means(strength > max(0.24, 6 * _texture(strength, blade))) > 0.1
    return regions.only(clear & (regions.means(redness) > -0.15) & (regions.means(cues.vein) < 0.15))


def _dark_spots(cues: Cues, redness: np.ndarray, blade: np.ndarray) -> np.ndarray:
    """JPEG keeps the darkness of a small spot, but little of its colour. A dark pit is greener than the leaf."""
    limit = max(0.14, 3.5 * _texture(cues.spot.darkness, blade))
    regions = Regions(opened((cues.spot.darkness > limit) & blade, 1))
    clear = regions.means(cues.spot.darkness > 1.6 * limit) > 0.1
    browner = (regions.means(cues.colours.redness - cues.around.redness) > -0.02) & (regions.means(redness) > -0.3)
    return regions.only(clear & browner & (regions.means(cues.colours.darkness - cues.around.darkness) > 0.2))


def _yellow_patches(cues: Cues, redness: np.ndarray, blade: np.ndarray, dead: np.ndarray) -> np.ndarray:
    """Cut at several levels, since a patch may lie in a wider yellowing that has no edge."""
    strength = redness + 0.35 * cues.patch.clip(0, 0.5) + 0.65 * cues.spot.yellowness - 0.1 * cues.vein
    slope = cv2.morphologyEx(cv2.GaussianBlur(strength, (0, 0), 1), cv2.MORPH_GRADIENT, None)
    found = np.zeros_like(blade)
    for level, least_radius in ((-0.025, 4), (0.015, 3), (0.055, 2)):
        regions = Regions(cut := opened((strength > level) & blade, least_radius))
        edge = cut & ~eroded(cut | ~blade, 1)
        sharpness = regions.means(slope * edge) / (regions.means(edge) + 2 / regions.areas)
        height = regions.means(strength) - level
        halo, vein = regions.means(dead) > 0.5, regions.means(cues.vein) > 0.12
        found |= regions.only((sharpness > 0.08 + 0.1 * height) & (height > 0.07) & ~halo & ~vein)
    return found


def _texture(strength: np.ndarray, blade: np.ndarray) -> float:
    """How strong the spots of healthy tissue are: a wrinkled leaf in the sun is full of them."""
    return float(np.quantile(strength[blade][::7], 0.7))


def _trimmed(lesions: np.ndarray, cues: Cues) -> np.ndarray:
    """Without the green fringe that blur adds to a strong lesion. On a small one that is much of its area."""
    rise = cues.colours.redness - cues.around.redness
    peak = cv2.dilate(rise, np.ones((5, 5), np.uint8))
    return lesions & ((rise > 0.45 * peak) | (peak < 0.3) | (cues.colours.redness > -0.02))


def _specks(cues: Cues, free: np.ndarray) -> np.ndarray:
    """Lesions too small for the cues, from the photo's own pixels. They must be plain, since so is noise."""
    sharp = cues.sharp
    redder, yellower, darker = (
        own - resized(coarse - spot, own) for own, coarse, spot in zip(sharp, cues.colours, cues.spot, strict=True)
    )
    strength = np.maximum(redder + 0.5 * yellower, redder + 0.5 * darker)
    candidates = (strength > 0.25) & (sharp.redness > -0.08) & resized(free & (cues.vein < 0.15), strength)
    regions = Regions(opened(candidates, 1))
    clear = (regions.means(strength > 0.4) > 0.2) & (regions.means(sharp.redness) > 0)
    return regions.only(clear & (regions.areas >= _LEAST_SPECK))
