"""What `measure` took for leaf and for lesion, drawn on the photo to be checked by eye."""

import textwrap

import cv2
import numpy as np
from PIL import Image

from plant_models.reporting.overlays import captioned
from plant_models.severity.measurement import Measurement
from plant_models.severity.regions import shrunk

# A small photo is enlarged, so that the outlines do not hide the spots.
_LONG_SIDES = (800, 2000)
_CYAN, _MAGENTA = (0, 200, 255), (255, 0, 255)


def lesion_overlay(name: str, found: Measurement) -> Image.Image:
    side = max(found.leaf.shape)
    scale = float(np.clip(side, *_LONG_SIDES)) / side
    how = cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR
    drawn = cv2.resize(found.picture, None, fx=scale, fy=scale, interpolation=how)
    for mask, colour in ((found.leaf, _CYAN), (found.lesions, _MAGENTA)):
        # Traced before a large photo is reduced, so that every lesion that was counted shows.
        traced = cv2.resize(mask.view(np.uint8) * np.uint8(255), None, fx=max(scale, 1), fy=max(scale, 1)) > 127
        outlines, _ = cv2.findContours(traced.view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
        cv2.drawContours(drawn, [(each * min(scale, 1)).astype(np.int32) for each in outlines], -1, colour, 2)
    result = f"{found.percent_diseased:.1f}% diseased. Lesions: {found.lesion_count}."
    return captioned(drawn, [name, f"{result} The leaf is outlined in blue, and its lesions in magenta."])


def refused_overlay(name: str, photo: np.ndarray, reason: str) -> Image.Image:
    return captioned(shrunk(photo, 300_000), [name, *textwrap.wrap(f"Not measured. {reason}", 60)])
