"""Heatmaps and graphs drawn on the photo, at its own aspect ratio, with a caption."""

from collections.abc import Sequence
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from plant_models.data.photos import read_photo
from plant_models.files import atomic

LONG_SIDE = 448
_THUMBNAIL = 200
_LINE = 20
_GAP = 6


def display_size(picture: Image.Image) -> np.ndarray:
    scale = LONG_SIDE / max(picture.size)
    size = tuple(max(round(side * scale), 1) for side in picture.size)
    return np.asarray(picture.resize((size[0], size[1]), Image.Resampling.BICUBIC, reducing_gap=2.0))


def thumbnail(path: Path) -> Image.Image:
    picture = read_photo(path, _THUMBNAIL)
    picture.thumbnail((_THUMBNAIL, _THUMBNAIL))
    return picture


def overlay(photo: np.ndarray, heat: np.ndarray) -> np.ndarray:
    """Heat from 0 to 1 in the inferno colour map. Cold parts stay visible, a little darker."""
    heat = cv2.resize(heat, photo.shape[1::-1], interpolation=cv2.INTER_LINEAR)
    colours = cv2.cvtColor(
        cv2.applyColorMap(cv2.convertScaleAbs(heat, alpha=255), cv2.COLORMAP_INFERNO), cv2.COLOR_BGR2RGB
    )
    opacity = 0.4 + 0.3 * np.sqrt(heat)
    return cv2.blendLinear(colours, photo, opacity, 1 - opacity)


def with_boundaries(photo: np.ndarray, regions: np.ndarray) -> np.ndarray:
    regions = cv2.resize(regions, photo.shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT)
    drawn = photo.copy()
    drawn[:-1][regions[:-1] != regions[1:]] = drawn[:, :-1][regions[:, :-1] != regions[:, 1:]] = (255, 255, 255)
    return drawn


def with_edges(photo: np.ndarray, regions: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """A line between the centres of joined superpixels, thicker for a greater weight."""
    count = regions.max() + 1
    rows, columns = (
        (np.bincount(regions.ravel(), place.ravel()) / np.bincount(regions.ravel()) + 0.5) / len(regions)
        for place in np.indices(regions.shape)
    )
    centres = np.stack([columns * photo.shape[1], rows * photo.shape[0]], axis=1).astype(int).tolist()
    weights = np.triu(np.maximum(weights, weights.T)[:count, :count], 1)
    uniform = np.ptp(weights[weights > 0]) == 0 if weights.any() else True
    drawn = photo.copy()
    for one, other in np.argwhere(weights > 0):
        width = 1 if uniform else 1 + round(4 * (weights[one, other] / weights.max()) ** 2)
        cv2.line(drawn, centres[one], centres[other], (0, 220, 255), width, cv2.LINE_AA)
    for centre in centres:
        cv2.circle(drawn, centre, 3, (255, 255, 255), -1, cv2.LINE_AA)
    return drawn


def captioned(picture: np.ndarray | Image.Image, lines: Sequence[str]) -> Image.Image:
    picture = np.asarray(picture)
    width = max(picture.shape[1], *(round(_font().getlength(line)) + 8 for line in lines))
    canvas = Image.new("RGB", (width, picture.shape[0] + _LINE * len(lines) + 6), "white")
    canvas.paste(Image.fromarray(picture), (0, 0))
    for number, line in enumerate(lines):
        ImageDraw.Draw(canvas).text((4, picture.shape[0] + 3 + _LINE * number), line, "black", _font())
    return canvas


def grid(rows: Sequence[Sequence[Image.Image]]) -> Image.Image:
    width = max(cell.width for row in rows for cell in row) + _GAP
    tops = np.cumsum([0, *(max(cell.height for cell in row) + _GAP for row in rows)]).tolist()
    canvas = Image.new("RGB", (width * max(map(len, rows)) - _GAP, tops[-1] - _GAP), "white")
    for top, row in zip(tops, rows, strict=False):
        for column, cell in enumerate(row):
            canvas.paste(cell, (column * width, top))
    return canvas


def save_picture(picture: Image.Image, file: Path) -> None:
    # OpenCV writes a PNG in under half of Pillow's time, and no larger.
    _, encoded = cv2.imencode(".png", cv2.cvtColor(np.asarray(picture), cv2.COLOR_RGB2BGR))
    with atomic(file) as partial:
        partial.write_bytes(encoded.tobytes())


@cache
def _font() -> ImageFont.FreeTypeFont:
    # Matplotlib's font covers accents, Greek and Cyrillic; finding it does not need Matplotlib's slow import.
    spec = find_spec("matplotlib")
    assert spec and spec.origin
    return ImageFont.truetype(Path(spec.origin).parent / "mpl-data/fonts/ttf/DejaVuSans.ttf", 15)
