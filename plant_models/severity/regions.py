"""Small steps on pictures and on boolean masks."""

import cv2
import numpy as np

GRAIN = 3  # pixels; a region that small may be the camera's noise


def shrunk(picture: np.ndarray, pixels: float) -> np.ndarray:
    """With at most about that many pixels."""
    while picture.shape[0] * picture.shape[1] > 3.9 * pixels and min(picture.shape[:2]) > 3:
        picture = cv2.resize(picture, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)  # far faster by halves
    height, width = picture.shape[:2]
    scale = np.sqrt(pixels / (height * width))
    size = max(round(width * scale), 1), max(round(height * scale), 1)
    return cv2.resize(picture, size, interpolation=cv2.INTER_AREA) if scale < 0.97 else picture


def resized(values: np.ndarray, like: np.ndarray) -> np.ndarray:
    """A picture or a mask, at the height and width of `like`."""
    if values.shape[:2] == like.shape[:2]:
        return values
    if values.dtype == bool:
        return resized(values.view(np.uint8) * np.uint8(255), like) > 127
    smaller = values.shape[0] > like.shape[0]
    return cv2.resize(values, like.shape[1::-1], interpolation=cv2.INTER_AREA if smaller else cv2.INTER_LINEAR)


def eroded(mask: np.ndarray, radius: float) -> np.ndarray:
    return cv2.erode(mask.view(np.uint8), _disc(radius)).view(bool)


def dilated(mask: np.ndarray, radius: float) -> np.ndarray:
    return cv2.dilate(mask.view(np.uint8), _disc(radius)).view(bool)


def opened(mask: np.ndarray, radius: float) -> np.ndarray:
    """Without the parts that a disc of that radius does not fit into."""
    return dilated(eroded(mask, radius), radius)


class Regions:
    """The connected parts of a mask."""

    def __init__(self, mask: np.ndarray) -> None:
        count, labels = cv2.connectedComponents(mask.view(np.uint8))
        self._shape, self._places, self.count = mask.shape, np.flatnonzero(mask), count - 1
        self._labels = labels.take(self._places).astype(np.intp) - 1
        self.areas = np.bincount(self._labels, minlength=self.count)

    def means(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self._labels, values.take(self._places), self.count) / self.areas

    def only(self, wanted: np.ndarray) -> np.ndarray:
        """The mask of the regions for which `wanted` is true."""
        kept = np.zeros(self._shape, bool)
        kept.ravel()[self._places] = wanted[self._labels]
        return kept


def without_grain(mask: np.ndarray) -> np.ndarray:
    regions = Regions(mask)
    return regions.only(regions.areas > GRAIN)


def filled(mask: np.ndarray) -> np.ndarray:
    """With all that it encloses."""
    return cv2.drawContours(np.zeros(mask.shape, np.uint8), _outlines(mask), -1, 1, cv2.FILLED).view(bool)


def hulls(mask: np.ndarray) -> np.ndarray:
    """With each region's bays filled."""
    drawn = np.zeros(mask.shape, np.uint8)
    for outline in _outlines(mask):
        cv2.fillConvexPoly(drawn, cv2.convexHull(outline), 1)
    return drawn.view(bool)


def _outlines(mask: np.ndarray) -> list[np.ndarray]:
    return cv2.findContours(mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]


def _disc(radius: float) -> np.ndarray:
    return cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * round(radius) + 1,) * 2)
