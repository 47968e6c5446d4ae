"""A photo as a region adjacency graph of SLIC superpixels."""

import numpy as np
from skimage.segmentation import slic

from plant_models.data.node_features import node_features

COMPACTNESS = 10


def build_graph(pixels: np.ndarray, segments: int, features: str) -> dict[str, np.ndarray]:
    """`regions` numbers each pixel's superpixel; `nodes` and `adjacency` have a row for every one of them."""
    regions = superpixels(pixels, segments)
    return {"nodes": node_features(pixels, regions, features), "adjacency": _adjacency(regions), "regions": regions}


def superpixels(pixels: np.ndarray, segments: int) -> np.ndarray:
    """Regions numbered from 0 with no gaps. SLIC treats `segments` as a wish, and often returns fewer."""
    return slic(pixels.astype(np.float32), n_segments=segments, compactness=COMPACTNESS, start_label=0).astype(np.int32)


def _adjacency(regions: np.ndarray) -> np.ndarray:
    """Regions are joined where they touch at a side or a corner."""
    count = regions.max() + 1
    touching = np.zeros((count, count), np.uint8)
    touching[regions[:, :-1], regions[:, 1:]] = 1
    touching[regions[:-1], regions[1:]] = 1
    touching[regions[:-1, :-1], regions[1:, 1:]] = 1
    touching[regions[:-1, 1:], regions[1:, :-1]] = 1
    np.fill_diagonal(touching, 0)
    return touching | touching.T
