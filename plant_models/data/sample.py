"""`sample`: apple-like leaves drawn by seeded code, with a mask of each leaf's lesions.

It lets every command be tried without a download. Scores on it say nothing about real leaves.
"""

from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from plant_models.data.cache import build_once
from plant_models.parallel import parallel_map

CLASSES = ("healthy", "multiple_diseases", "rust", "scab")
PHOTOS_PER_CLASS = 50
WIDTH, HEIGHT = 288, 224
# Raise this whenever the drawing changes.
_VERSION = 1
_BACKGROUNDS = ((92, 74, 56), (52, 84, 44), (128, 150, 172), (150, 144, 126), (34, 48, 36))
_ROWS, _COLUMNS = np.mgrid[:HEIGHT, :WIDTH].astype(np.float32)


def sample_folder() -> Path:
    """The folder that holds `photos/CLASS/` and `masks/`, drawn on first use."""
    return build_once(f"sample/{_VERSION}", write_sample)


def write_sample(folder: Path, per_class: int = PHOTOS_PER_CLASS, seed: int = 0) -> None:
    def write(number: int) -> None:
        label = CLASSES[number % len(CLASSES)]
        photo, mask = draw_leaf(label, np.random.default_rng([seed, number]))
        Image.fromarray(photo).save(folder / "photos" / label / f"leaf_{number:05}.jpg", quality=92)
        if label != "healthy":
            Image.fromarray(mask).save(folder / "masks" / f"leaf_{number:05}.png")

    for name in ("masks", *(f"photos/{label}" for label in CLASSES)):
        (folder / name).mkdir(parents=True)
    list(parallel_map(write, range(per_class * len(CLASSES))))


def draw_leaf(label: str, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """A photo, and its mask: red for lesion, green for the rest of the leaf, black for the background."""
    photo = _colour(_BACKGROUNDS[rng.integers(len(_BACKGROUNDS))], rng, 14) * (1 + 0.25 * _noise(rng, 7))[..., None]
    for _ in range(rng.integers(0, 4)):
        neighbour, _ = _leaf_shape(rng, spread=0.6)
        _paint(photo, neighbour * 0.8, _colour((50, 88, 42), rng, 12))
    photo = cv2.GaussianBlur(photo, (0, 0), rng.uniform(2, 5))

    leaf, veins = _leaf_shape(rng, spread=0.08)
    green = _colour((84, 138, 62), rng, 12)
    _paint(photo, leaf, green * (1 + 0.07 * _noise(rng, 10) + 0.025 * _noise(rng, 90))[..., None])
    _paint(photo, leaf * veins * 0.5, green * 1.4)

    lesions = np.zeros_like(leaf)
    inside = np.argwhere(cv2.erode(leaf, np.ones((15, 15), np.uint8)) > 0.99)
    if label in ("scab", "multiple_diseases"):
        for centre in rng.choice(inside, rng.integers(4, 9)):
            blotch = _spot(centre, rng.uniform(6, 13), 0.3 * _noise(rng, 36)) * leaf
            _paint(photo, blotch * 0.85, _colour((66, 60, 38), rng, 6))
            lesions = np.maximum(lesions, blotch)
    if label in ("rust", "multiple_diseases"):
        for centre in rng.choice(inside, rng.integers(3, 8)):
            radius, ragged = rng.uniform(5, 10), 0.1 * _noise(rng, 36)
            halo = _spot(centre, radius, ragged) * leaf
            _paint(photo, halo, _colour((222, 178, 52), rng, 8))
            _paint(photo, _spot(centre, radius * 0.6, ragged) * leaf, _colour((200, 92, 30), rng, 10))
            lesions = np.maximum(lesions, halo)

    light = rng.uniform(0.75, 1.2) * (1 + 0.1 * _noise(rng, 3))[..., None] * rng.uniform(0.94, 1.06, 3)
    photo = photo * light + 2.5 * rng.standard_normal(photo.shape, np.float32)
    mask = np.stack([lesions > 0.5, (leaf > 0.5) & (lesions <= 0.5), np.zeros_like(leaf, bool)], axis=-1)
    return photo.clip(0, 255).astype(np.uint8), mask.astype(np.uint8) * 255


def _leaf_shape(rng: np.random.Generator, spread: float) -> tuple[np.ndarray, np.ndarray]:
    """The cover of a toothed, pointed oval and of its veins, each from 0 to 1."""
    x = _COLUMNS - WIDTH * rng.uniform(0.5 - spread, 0.5 + spread)
    y = _ROWS - HEIGHT * rng.uniform(0.5 - spread, 0.5 + spread)
    angle, length = rng.uniform(0, 2 * np.pi), rng.uniform(88, 125)
    cos, sin = float(np.cos(angle)), float(np.sin(angle))
    along = (x * cos + y * sin) / length
    across = np.abs((y * cos - x * sin) / length + rng.uniform(-0.15, 0.15) * along**2)
    outline = rng.uniform(0.48, 0.68) * (1 - along**2) * (1 - rng.uniform(0.1, 0.3) * along)
    teeth = 0.012 * np.sin(along * rng.uniform(60, 90))
    side_veins = np.cos((along - 0.9 * across) * rng.uniform(18, 26))
    veins = np.maximum(1.6 - across * length, (side_veins - 0.96) * 20)
    return ((outline + teeth - across) * length).clip(0, 1), veins.clip(0, 1)


def _spot(centre: np.ndarray, radius: float, ragged: np.ndarray) -> np.ndarray:
    distance = np.hypot(_ROWS - float(centre[0]), _COLUMNS - float(centre[1]))
    return ((radius * (1 + ragged) - distance) / 2 + 0.5).clip(0, 1)


def _noise(rng: np.random.Generator, cells: int) -> np.ndarray:
    return cv2.resize(rng.standard_normal((cells, cells), np.float32), (WIDTH, HEIGHT), interpolation=cv2.INTER_CUBIC)


def _colour(rgb: tuple[int, int, int], rng: np.random.Generator, variation: float) -> np.ndarray:
    return rng.normal(rgb, variation).astype(np.float32)


def _paint(photo: np.ndarray, cover: np.ndarray, colour: np.ndarray) -> None:
    photo += cover[..., None] * (colour - photo)
