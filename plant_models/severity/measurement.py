"""One photo's measurement."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from plant_models.severity.leaf import Leaf, find_leaf
from plant_models.severity.regions import Regions

# From a leaf to its mask, which may be corrected, and the mask of its lesions.
Segmenter = Callable[[Leaf], tuple[np.ndarray, np.ndarray]]


@dataclass(frozen=True)
class Measurement:
    picture: np.ndarray  # the part of the photo that holds the leaf
    leaf: np.ndarray
    lesions: np.ndarray

    @classmethod
    def of(cls, photo: np.ndarray, segment: Segmenter) -> Measurement:
        """Raises `NoLeaf`."""
        leaf = find_leaf(photo)
        return cls(leaf.picture, *segment(leaf))

    @property
    def percent_diseased(self) -> float:
        return round(100 * np.count_nonzero(self.lesions) / np.count_nonzero(self.leaf), 3)

    @property
    def lesion_count(self) -> int:
        """Lesions that touch count as one."""
        return Regions(self.lesions).count
