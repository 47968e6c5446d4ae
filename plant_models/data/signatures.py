"""What is kept of a photo to recognise its near-duplicates: a hash, keypoints and a small grey picture."""

import numpy as np
from PIL import Image

Signature = dict[str, np.ndarray]

HASH_BITS = 256
_HASHED_SIZE = 32
# Rows 1 to 16 of the orthonormal DCT-II.
_FREQUENCIES = np.arange(1, 17)
_DCT = np.cos(np.pi * _FREQUENCIES[:, None] * (np.arange(_HASHED_SIZE) + 0.5) / _HASHED_SIZE) / 4
_MIRROR = (-1.0) ** _FREQUENCIES
_GREY_SIZE = 160
_KEYPOINTS = 150


def signature_of(picture: Image.Image) -> Signature:
    """`hash`, `grey`, and its ORB keypoints: `points` and `descriptors`, as they are and then mirrored."""
    grey = picture.convert("L")
    # The shape is kept, since squeezing a turned copy into a square would shear it.
    scale = _GREY_SIZE / np.sqrt(grey.width * grey.height)
    width, height = (int(np.clip(round(side * scale), 40, 4 * _GREY_SIZE)) for side in grey.size)
    small = np.asarray(grey.resize((width, height), Image.Resampling.BICUBIC))
    return {"hash": perceptual_hash(grey), "grey": small, **_keypoints(small)}


def is_square(signature: Signature) -> bool:
    return max(signature["grey"].shape) < 1.1 * min(signature["grey"].shape)


def squared(signature: Signature) -> Signature:
    """The signature of the photo squeezed into a square, as many tools do before they turn or crop it."""
    if is_square(signature):
        return signature
    grey = np.asarray(Image.fromarray(signature["grey"]).resize((_GREY_SIZE, _GREY_SIZE), Image.Resampling.BICUBIC))
    return signature | {"grey": grey, **_keypoints(grey)}


def perceptual_hash(picture: Image.Image) -> np.ndarray:
    """256 signs for each of the picture's `orientations`; zeros for a picture with no detail to compare."""
    grey = np.asarray(picture.convert("L").resize((_HASHED_SIZE, _HASHED_SIZE), Image.Resampling.BOX), np.float64)
    spectrum = _DCT @ grey @ _DCT.T
    if np.median(np.abs(spectrum)) < 0.25:
        return np.zeros((8, HASH_BITS), np.int8)
    flips = [spectrum, spectrum * _MIRROR, spectrum * _MIRROR[:, None], spectrum * _MIRROR * _MIRROR[:, None]]
    views = np.stack(flips + [flip.T for flip in flips]).reshape(8, HASH_BITS)
    return np.where(views > np.median(views, axis=1, keepdims=True), 1, -1).astype(np.int8)


def orientations(grey: np.ndarray) -> list[np.ndarray]:
    """A picture's 8 flips and quarter turns."""
    flips = [grey, grey[:, ::-1], grey[::-1], grey[::-1, ::-1]]
    return flips + [flip.T for flip in flips]


def _keypoints(grey: np.ndarray) -> Signature:
    import cv2

    # With the contrast stretched, a dimmed copy has the same corners.
    grey = cv2.normalize(grey, None, 0, 255, cv2.NORM_MINMAX)
    orb = cv2.ORB_create(_KEYPOINTS, scaleFactor=1.2, nlevels=4, edgeThreshold=16, fastThreshold=10)
    found, descriptors = orb.detectAndCompute(grey, None)
    if not found:
        return {"points": np.zeros((0, 2), np.float32), "descriptors": np.zeros((2, 0, 32), np.uint8)}
    points = cv2.KeyPoint_convert(found)
    strongest = np.argsort([-point.response for point in found], kind="stable")[:_KEYPOINTS]
    for point in found:
        point.pt, point.angle = (grey.shape[1] - 1 - point.pt[0], point.pt[1]), (180 - point.angle) % 360
    mirrored = orb.compute(cv2.flip(grey, 1), found)[1]
    return {"points": points[strongest], "descriptors": np.stack([descriptors, mirrored])[:, strongest]}
