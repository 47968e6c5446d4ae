"""How bright and how sharp a photo is at its best, so that a dark or blurred background does not count against it."""

from typing import Any

import numpy as np

_BLOCKS = 4


def photo_quality(images: Any, ops: Any = np) -> Any:
    """The brightness and the sharpness of each picture: (photo, 2). `ops` is NumPy or `keras.ops`."""
    grey = ops.mean(images, axis=-1)
    centre = grey[:, 1:-1, 1:-1]
    laplacian = 4 * centre - grey[:, :-2, 1:-1] - grey[:, 2:, 1:-1] - grey[:, 1:-1, :-2] - grey[:, 1:-1, 2:]
    side = centre.shape[1] // _BLOCKS

    def best_block(values: Any) -> Any:
        blocks = ops.reshape(values[:, : side * _BLOCKS, : side * _BLOCKS], (-1, _BLOCKS, side, _BLOCKS, side))
        return ops.max(ops.mean(blocks, axis=(2, 4)), axis=(1, 2))

    brightness = best_block(centre)
    return ops.stack([brightness, best_block(ops.abs(laplacian)) / (brightness + 1)], axis=-1)
