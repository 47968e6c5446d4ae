"""Faults of real photos, made to order: blur, dim light, a colour cast and JPEG compression."""

import io
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageFilter


@dataclass(frozen=True)
class Corruption:
    apply: Callable[[Image.Image, float], Image.Image]
    amounts: tuple[float, ...]  # from mild to severe
    unit: str


def _blur(picture: Image.Image, percent: float) -> Image.Image:
    return picture.filter(ImageFilter.GaussianBlur(percent / 100 * picture.width))


def _scaled(picture: Image.Image, gains: float | tuple[float, float, float]) -> Image.Image:
    return Image.fromarray((np.asarray(picture) * np.asarray(gains, np.float32)).round().clip(0, 255).astype(np.uint8))


def _dim(picture: Image.Image, percent: float) -> Image.Image:
    return _scaled(picture, percent / 100)


def _warm(picture: Image.Image, percent: float) -> Image.Image:
    return _scaled(picture, (1 + percent / 100, 1, 1 - percent / 100))


def _compress(picture: Image.Image, quality: float) -> Image.Image:
    picture.save(file := io.BytesIO(), "JPEG", quality=int(quality))
    return Image.open(file).convert("RGB")


CORRUPTIONS = {
    "blur": Corruption(_blur, (0.25, 0.5, 1), "blur radius, % of the width"),
    "dim light": Corruption(_dim, (70, 50, 30), "brightness, %"),
    "colour cast": Corruption(_warm, (5, 10, 20), "red up and blue down, %"),
    "JPEG": Corruption(_compress, (60, 30, 10), "quality"),
}
