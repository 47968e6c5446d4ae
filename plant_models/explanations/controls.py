"""Maps that know nothing of the model. A method earns its place only by beating them."""

from collections.abc import Callable

import cv2
import numpy as np


def _random(pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return cv2.resize(rng.random((14, 14), np.float32), pixels.shape[:2], interpolation=cv2.INTER_CUBIC)


def _centre(pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    profile = np.exp(-0.5 * (np.linspace(-1, 1, len(pixels), dtype=np.float32) / 0.5) ** 2)
    return np.outer(profile, profile)


def _edges(pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    strength = np.hypot(cv2.Sobel(grey, cv2.CV_32F, 1, 0), cv2.Sobel(grey, cv2.CV_32F, 0, 1))
    return cv2.GaussianBlur(strength, (0, 0), len(pixels) / 112)


def _least_green(pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Lab's green-to-red axis within the leaf, taken as the convex hull of the largest strongly coloured patch."""
    lab = cv2.cvtColor(pixels.astype(np.float32) / 255, cv2.COLOR_RGB2LAB)
    chroma = np.hypot(lab[..., 1], lab[..., 2]).astype(np.uint8)
    _, coloured = cv2.threshold(chroma, 0, 1, cv2.THRESH_BINARY + cv2.THRESH_OTSU)
    patches, _ = cv2.findContours(coloured, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    leaf = np.zeros_like(coloured)
    if patches:
        cv2.fillConvexPoly(leaf, cv2.convexHull(max(patches, key=cv2.contourArea)), 1)
    redness = cv2.GaussianBlur(lab[..., 1], (0, 0), len(pixels) / 112)
    return (redness - redness.min()) * leaf


CONTROLS: dict[str, Callable[[np.ndarray, np.random.Generator], np.ndarray]] = {
    "control-random": _random,
    "control-centre": _centre,
    "control-edges": _edges,
    "control-least-green": _least_green,
}
