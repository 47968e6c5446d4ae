"""A photo as someone else might have taken it: at another angle and distance, on other ground, with another camera.

Every view keeps the photo's label, so a model that trains on them cannot lean on those things.
"""

import cv2
import numpy as np

# Soil, foliage, straw, shade, paper, sky, skin and black cloth.
_GROUNDS = np.array([
    (110, 85, 60), (60, 95, 45), (95, 140, 60), (150, 140, 110), (30, 35, 25), (235, 235, 235), (150, 175, 210),
    (200, 150, 125), (5, 5, 5),
])  # fmt: skip
_LEVELS = np.arange(256) / 255


def field_view(pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The plant cut out and laid on drawn ground, among smaller copies of itself, under another light."""
    size = len(pixels)
    scene, cutout = _ground(size, rng), cv2.merge([pixels, plant_mask(pixels)])
    neighbours = [(_placing(size, rng, (0.35, 0.8), 0.5), rng.uniform(0.5, 1)) for _ in range(rng.integers(4))]
    for placing, light in [*neighbours, (_placing(size, rng, (0.55, 1.25), 0.1), 1.0)]:
        placed = cv2.warpAffine(cutout, placing, (size, size))
        leaf = cv2.convertScaleAbs(cv2.cvtColor(placed, cv2.COLOR_RGBA2RGB), alpha=light)
        cv2.copyTo(leaf, cv2.compare(cv2.extractChannel(placed, 3), 200, cv2.CMP_GT), scene)
    return _another_camera(scene, rng)


def camera_view(pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The same scene, turned or mirrored, a little closer, under another light."""
    size = len(pixels)
    height, width = np.ceil(size * rng.uniform(0.75, 1, 2)).astype(int)
    top, left = rng.integers(size - height + 1), rng.integers(size - width + 1)
    window = pixels[top : top + height, left : left + width]
    return _another_camera(cv2.resize(_turned(window, rng), (size, size), interpolation=cv2.INTER_CUBIC), rng)


def whole_view(pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The whole scene from further away, turned or mirrored, under another light. Its diseased share is the same."""
    size = len(pixels)
    height, width = (size * rng.uniform(0.6, 1) * rng.uniform(0.85, 1, 2)).astype(int)
    top, left = rng.integers(size - height + 1), rng.integers(size - width + 1)
    scene = np.empty_like(pixels)
    scene[:] = np.median(pixels[[0, 0, -1, -1], [0, -1, 0, -1]], axis=0)
    scene[top : top + height, left : left + width] = cv2.resize(pixels, (width, height), interpolation=cv2.INTER_AREA)
    return _another_camera(_turned(scene, rng), rng)


def resampled_view(pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The same picture from an app that compresses it and resizes it roughly, as by nearest neighbour."""
    size = len(pixels)
    width, height = np.ceil(size * rng.uniform(0.65, 1.5, 2)).astype(int)
    stored = cv2.resize(_turned(pixels, rng), (width, height), interpolation=cv2.INTER_CUBIC)
    return cv2.resize(
        _compressed(_sharpened(stored, rng.uniform(0, 1.5)), rng), (size, size), None, 0, 0, cv2.INTER_NEAREST
    )


def plant_mask(pixels: np.ndarray) -> np.ndarray:
    """255 within the outline of each large patch that is green, yellow or brown. With too little, everywhere."""
    _, redness, yellowness = cv2.split(cv2.cvtColor(cv2.blur(pixels, (3, 3)), cv2.COLOR_RGB2LAB))
    coloured = ((yellowness > 128 + 9) | (redness < 128 - 7)).astype(np.uint8)
    closed = cv2.morphologyEx(coloured, cv2.MORPH_CLOSE, np.ones((5, 5), np.uint8))
    outlines, _ = cv2.findContours(closed, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    mask = np.zeros_like(closed)
    cv2.drawContours(mask, [each for each in outlines if cv2.contourArea(each) > mask.size / 50], -1, 255, cv2.FILLED)
    return mask if mask.mean() > 25 else np.full_like(mask, 255)


def _turned(pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return np.ascontiguousarray(np.rot90(pixels[:, :: rng.choice([-1, 1])], int(rng.integers(4))))


def _placing(size: int, rng: np.random.Generator, zooms: tuple[float, float], shift: float) -> np.ndarray:
    """Any turn, a mirror, a zoom, and the stretch that another aspect ratio leaves in a square."""
    zoom, stretch = np.exp(rng.uniform(*np.log(zooms))), np.exp(rng.uniform(-0.25, 0.25))
    turn = cv2.getRotationMatrix2D((0, 0), rng.uniform(0, 360), zoom)[:, :2]
    linear = np.diag([stretch * rng.choice([-1, 1]), 1 / stretch]) @ turn
    centre = np.full(2, size / 2)
    return np.column_stack([linear, centre + size * rng.uniform(-shift, shift, 2) - linear @ centre])


def _ground(size: int, rng: np.random.Generator) -> np.ndarray:
    """Plain, or a clutter of overlapping shapes that is more or less out of focus."""
    colours = _GROUNDS[rng.integers(len(_GROUNDS), size=4)] * rng.uniform(0.7, 1.2, (4, 1)) + rng.normal(0, 10, (4, 3))
    ground = cv2.rectangle(np.empty((size, size, 3), np.uint8), (0, 0), (size, size), colours[0].tolist(), cv2.FILLED)
    if rng.random() < 0.3:
        return ground
    count = rng.integers(10, 80)
    centres, angles = rng.uniform(0, size, (count, 2)), rng.uniform(0, 180, count)
    axes = 0.02 * size / rng.uniform(0.08, 1, (count, 1)) * rng.uniform((2, 0.3), (6, 2), (count, 2))
    shades = colours[rng.integers(1, 4, count)] * rng.uniform(0.4, 1.4, (count, 1))
    for centre, axis, angle, shade in zip(*(each.tolist() for each in (centres, axes, angles, shades)), strict=True):
        cv2.ellipse(ground, (centre, axis, angle), shade, cv2.FILLED)
    grain = cv2.resize(rng.integers(100, 156, (size // 3, size // 3), np.uint8), (size, size))
    ground = cv2.multiply(ground, cv2.merge([grain] * 3), scale=1 / 128)
    return cv2.GaussianBlur(ground, (0, 0), rng.uniform(0.5, 3) * size / 224)


def _another_camera(pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Saturation, white balance, exposure, tone curve, sharpness and compression."""
    saturation = rng.uniform(0.7, 1.4)
    gains = np.exp(rng.normal(0, 0.08, (3, 1)) + rng.uniform(-0.45, 0.25))
    pixels = cv2.transform(pixels, gains * (saturation * np.eye(3) + (1 - saturation) / 3))
    pixels = cv2.LUT(pixels, (255 * _LEVELS ** np.exp(rng.uniform(-0.3, 0.3))).round().astype(np.uint8))
    return _compressed(_sharpened(pixels, rng.uniform(-1, 1.5)), rng)


def _sharpened(pixels: np.ndarray, amount: float) -> np.ndarray:
    return cv2.addWeighted(pixels, 1 + amount, cv2.GaussianBlur(pixels, (5, 5), 1), -amount, 0)


def _compressed(pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Half of the time."""
    if rng.random() >= 0.5:
        return pixels
    quality = [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(30, 95))]
    _, encoded = cv2.imencode(".jpg", cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR), quality)
    return cv2.imdecode(encoded, cv2.IMREAD_COLOR_RGB)
