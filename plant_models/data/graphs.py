"""A photo as a region adjacency graph of SLIC superpixels."""

import cv2
import numpy as np
from skimage.segmentation import slic

COMPACTNESS = 10
# Gaussian scales, in pixels; each neighbouring pair gives one band of spot sizes.
_SCALES = (0.7, 1.5, 3.5)
_SHAPE_FEATURES = 3
_MAP_COUNT = 3 + 3 + 2 + 3 * 2 * len(_SCALES)
FEATURE_COUNTS = {"rgb": 3, "rich": 2 * _MAP_COUNT + _SHAPE_FEATURES}


def build_graph(pixels: np.ndarray, segments: int, node_features: str) -> dict[str, np.ndarray]:
    """`regions` numbers each pixel's superpixel; `nodes` and `adjacency` have a row for every one of them."""
    lab = cv2.cvtColor(pixels.astype(np.float32) / 255, cv2.COLOR_RGB2LAB)
    regions = superpixels(pixels, segments)
    nodes = (
        _region_means(regions, pixels / 127.5 - 1) if node_features == "rgb" else _rich_features(regions, pixels, lab)
    )
    return {"nodes": nodes.astype(np.float32), "adjacency": _adjacency(regions), "regions": regions}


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


def _region_means(regions: np.ndarray, maps: np.ndarray) -> np.ndarray:
    from scipy.sparse import csc_array

    flat = regions.ravel()
    members = csc_array((np.ones(flat.size, maps.dtype), flat, np.arange(flat.size + 1)))
    return members @ maps.reshape(flat.size, -1) / np.bincount(flat)[:, None]


def _rich_features(regions: np.ndarray, pixels: np.ndarray, lab: np.ndarray) -> np.ndarray:
    """The mean and spread of colour, edge and spot maps in each region, then its size and extent."""
    lightness = lab[..., 0]
    edges = [np.abs(cv2.Sobel(lightness, cv2.CV_32F, *order))[..., None] for order in ((1, 0), (0, 1))]
    blurred = [lab, *(cv2.GaussianBlur(lab, (0, 0), scale) for scale in _SCALES)]
    bands = [finer - coarser for finer, coarser in zip(blurred, blurred[1:], strict=False)]
    spots = [np.maximum(sign * band, 0) for band in bands for sign in (1, -1)]
    place = np.moveaxis(np.indices(regions.shape, np.float32), 0, -1)
    maps = np.concatenate([pixels.astype(np.float32), lab, *edges, *spots, place], axis=-1)

    means = _region_means(regions, maps)
    spreads = np.sqrt(np.maximum(_region_means(regions, maps * maps) - means**2, 0))
    # Texture strengths span orders of magnitude.
    texture = np.log(np.concatenate([means[:, 6:-2], spreads[:, :-2]], axis=1) + 0.05)
    area = np.log(np.bincount(regions.ravel()) / regions.size)[:, None]
    return np.concatenate([means[:, :6], texture, area, spreads[:, -2:] / len(regions)], axis=1)
