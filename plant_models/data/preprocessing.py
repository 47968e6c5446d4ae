"""From a picture to a model's input: the one place where resizing, CLAHE and graph building happen."""

import numpy as np
from PIL import Image

from plant_models.inputs import IMAGE, Preprocessing

CLAHE_CLIP = 2.0
CLAHE_TILES = 8
# Every size up to this one is made from the same decoded pixels, so copies and splits do not depend on the model.
STANDARD_SIZE = 224


def decoding_size(preprocessing: Preprocessing) -> int:
    return max(preprocessing.size, STANDARD_SIZE)


def resize(picture: Image.Image, size: int) -> np.ndarray:
    """The whole picture as a square: nothing is cropped, since a lesion may sit at the edge."""
    return np.asarray(picture.resize((size, size), Image.Resampling.BILINEAR))


def prepare(picture: Image.Image, preprocessing: Preprocessing) -> dict[str, np.ndarray]:
    """The pixels as `image`; for a graph model, `nodes`, `adjacency` and `regions` too."""
    pixels = resize(picture, preprocessing.size)
    return from_pixels(equalise(pixels) if preprocessing.clahe else pixels, preprocessing)


def from_pixels(pixels: np.ndarray, preprocessing: Preprocessing) -> dict[str, np.ndarray]:
    """The last step of `prepare`, for explanations that alter prepared pixels."""
    if preprocessing.kind is IMAGE:
        return {"image": pixels}
    from plant_models.data.graphs import build_graph

    return {"image": pixels} | build_graph(pixels, preprocessing.segments or 0, preprocessing.node_features or "rgb")


def equalise(pixels: np.ndarray) -> np.ndarray:
    """CLAHE on Lab lightness, which leaves a lesion's hue alone."""
    import cv2

    lab = cv2.cvtColor(pixels, cv2.COLOR_RGB2LAB)
    lab[..., 0] = cv2.createCLAHE(CLAHE_CLIP, (CLAHE_TILES, CLAHE_TILES)).apply(lab[..., 0])
    return cv2.cvtColor(lab, cv2.COLOR_LAB2RGB)
