"""`preprocessing.equalise` as TensorFlow operations that LiteRT also has, so that an app needs no OpenCV.

It rounds where OpenCV's 8-bit code does, since CLAHE magnifies any difference in lightness.
"""

from typing import Any

import numpy as np

from plant_models import backend
from plant_models.data.preprocessing import CLAHE_CLIP, CLAHE_TILES

backend.require_tensorflow("An export")
tf = backend.tf

_LEVELS = 256
_D65_WHITE = np.array([0.950456, 1, 1.088754])
_RGB_TO_XYZ = (
    np.array([[0.412453, 0.212671, 0.019334], [0.357580, 0.715160, 0.119193], [0.180423, 0.072169, 0.950227]])
    / _D65_WHITE
)
# From the cube roots of X, Y and Z to L, a and b, each in 0..255. OpenCV rounds 116 * 2.55 only on the way there.
_ROOTS_TO_LAB = np.array([[0, 500, 0], [296, -500, 200], [0, 0, -200]])
_LAB_TO_ROOTS = np.linalg.inv(np.array([[0, 500, 0], [116 * 2.55, -500, 200], [0, 0, -200]]))
_LAB_OFFSET = np.array([-16 * 2.55, 128, 128])
# The steps in OpenCV's tables of linear light, on the way to Lab and on the way back.
_STEPS_THERE, _STEPS_BACK = 2040, 4096


def equalise(pixels: Any) -> Any:
    """CLAHE on the Lab lightness of one square RGB picture, in 0..255."""
    lab = _to_lab(tf.reshape(tf.cast(pixels, tf.int32), (-1, 3)))
    lightness = _clahe(tf.cast(lab[:, 0], tf.int32), pixels.shape[0])
    return tf.reshape(_to_rgb(tf.concat([lightness[:, None], lab[:, 1:]], axis=1)), pixels.shape)


def _to_lab(rgb: Any) -> Any:
    level, light = np.linspace(0, 1, _LEVELS), np.linspace(0, 1, _STEPS_THERE + 1)
    linear = np.where(level > 0.04045, ((level + 0.055) / 1.055) ** 2.4, level / 12.92)
    roots = np.where(light > 0.008856, np.cbrt(light), 7.787 * light + 16 / 116)
    xyz = _look_up(np.round(linear * _STEPS_THERE), rgb) @ (np.round(_RGB_TO_XYZ * 4096) / 4096)
    lab = _look_up(np.round(roots * 2**15) / 2**15, tf.floor(xyz + 0.5)) @ _ROOTS_TO_LAB + _LAB_OFFSET
    return tf.floor(lab + 0.5)


def _to_rgb(lab: Any) -> Any:
    light = np.arange(_STEPS_BACK) / _STEPS_BACK
    levels = np.round(255 * np.where(light > 0.0031308, 1.055 * light ** (1 / 2.4) - 0.055, 12.92 * light))
    roots = (lab - _LAB_OFFSET) @ _LAB_TO_ROOTS
    xyz = tf.where(roots > 6 / 29, roots * roots * roots, (roots - 16 / 116) / 7.787)
    linear = xyz @ (np.linalg.inv(_RGB_TO_XYZ) * _STEPS_BACK)
    return _look_up(levels, tf.clip_by_value(tf.round(linear), 0, _STEPS_BACK - 1))


def _look_up(table: np.ndarray, places: Any) -> Any:
    return tf.gather(table.astype(np.float32), tf.cast(places, tf.int32))


def _clahe(lightness: Any, size: int) -> Any:
    """Each pixel's new lightness is blended from the curves of the four nearest tiles."""
    tile = -(-size // CLAHE_TILES)
    curves = tf.reshape(_tile_curves(tf.reshape(lightness, (size, size)), tile), [-1])
    place = np.clip(np.arange(size) / tile - 0.5, 0, CLAHE_TILES - 1)
    before, share = place.astype(np.int32), place % 1
    nearest = ((before, 1 - share), (np.minimum(before + 1, CLAHE_TILES - 1), share))
    blended = 0
    for rows, row_shares in nearest:
        for columns, column_shares in nearest:
            starts = _LEVELS * (CLAHE_TILES * rows[:, None] + columns).ravel()
            blended += tf.gather(curves, starts + lightness) * np.outer(row_shares, column_shares).ravel()
    return tf.round(blended)


def _tile_curves(lightness: Any, tile: int) -> Any:
    """Each tile's cumulative histogram, after what is above the limit has been spread over all levels."""
    side = tile * CLAHE_TILES
    padded = tf.pad(lightness, [(0, side - lightness.shape[0])] * 2, "REFLECT")
    tiles = np.arange(side, dtype=np.int32) // tile
    bins = tf.reshape(_LEVELS * (CLAHE_TILES * tiles[:, None] + tiles) + padded, (-1, 1))
    counts = tf.reshape(tf.scatter_nd(bins, tf.ones(side**2), [CLAHE_TILES**2 * _LEVELS]), (-1, _LEVELS))

    kept = tf.minimum(counts, max(int(CLAHE_CLIP * tile**2 / _LEVELS), 1))
    excess = tile**2 - tf.reduce_sum(kept, axis=1, keepdims=True)
    each = tf.floor(excess / _LEVELS)
    left = excess - each * _LEVELS
    # What is left over goes to evenly spaced levels, from 0 up.
    spacing = tf.floor(_LEVELS / tf.maximum(left, 1))
    levels = np.arange(_LEVELS, dtype=np.float32)
    spread = each * (levels + 1) + tf.minimum(tf.floor((levels + 0.5) / spacing) + 1, left)
    return tf.round((tf.cumsum(kept, axis=1) + spread) * (255 / tile**2))
