"""Lesion masks: finding each photo's, and reading it."""

from collections import Counter, defaultdict
from pathlib import Path

import cv2
import numpy as np

from plant_models.data.photo_files import photos_under
from plant_models.data.photos import read_photo
from plant_models.errors import PlantModelsError

# Maps of every model are compared with masks at this size.
SCORING_SIZE = 224


def read_mask(file: Path) -> np.ndarray:
    """Where the lesions are: red or white in the mask, or any value above 0 in a dark grey one."""
    picture = np.asarray(read_photo(file))
    red = picture[..., 0]
    lesions = red > (127 if picture.max() > 127 else 0)
    shares = cv2.resize(lesions.astype(np.float32), (SCORING_SIZE, SCORING_SIZE), interpolation=cv2.INTER_AREA)
    return shares >= max(min(0.5, shares.max()), 1e-6)


def masks_by_photo(photos: list[Path], folder: Path) -> dict[Path, Path]:
    """The mask with each photo's stem; where a stem is used twice, the one in a folder named as the photo's."""
    masks = defaultdict(list)
    for mask in photos_under(folder):
        masks[mask.stem].append(mask)
    uses = Counter(photo.stem for photo in photos)
    found = {}
    for photo in (photo for photo in photos if photo.stem in masks):
        named = masks[photo.stem]
        if len(named) > 1 or uses[photo.stem] > 1:
            named = [mask for mask in named if mask.parent.name == photo.parent.name]
        if len(named) != 1:
            raise PlantModelsError(
                f"Several photos or masks are named {photo.stem}. Put the masks in folders named as the photos'."
            )
        found[photo] = named[0]
    return found
