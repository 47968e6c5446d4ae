"""Augmentation. The random numbers come with the batch; the pixels are moved on the device.

It uses only gathers and matrix products, because Keras's own geometric layers switch XLA off.
"""

from typing import Any

import numpy as np
from keras import layers, ops

from plant_models.architectures.layers import Tensor
from plant_models.data.cache import Arrays
from plant_models.data.views import camera_view, field_view, whole_view
from plant_models.inputs import NODE_MASK

DRAWS = 12
EDGE_PROBABILITY = 0.5
CROP_SHARE = 0.72
_SMALLEST_ZOOM_WINDOW = 0.7
_VIEWS = {"field": (field_view, camera_view), "whole": (whole_view,)}


def augment(kind: str, batch: Arrays, rng: np.random.Generator) -> Arrays:
    """Adds the uniform numbers that `Augment` reads, or makes the changes that happen on the host."""
    if kind == "none":
        return batch
    if views := _VIEWS.get(kind):
        return batch | {"image": np.stack([views[rng.integers(len(views))](each, rng) for each in batch["image"]])}
    if kind == "edges":
        for adjacency, node_mask in zip(batch["adjacency"], batch[NODE_MASK], strict=True):
            count = int(node_mask.sum())
            perturb_edges(adjacency[:count, :count], rng)
        return batch
    return batch | {"draws": rng.random((len(next(iter(batch.values()))), DRAWS), np.float32)}


def perturb_edges(adjacency: np.ndarray, rng: np.random.Generator) -> None:
    """GCN-GAT's Algorithm 1, in place: perhaps add one random edge, then perhaps remove one."""
    for value in (1, 0):
        if rng.random() < EDGE_PROBABILITY:
            choices = adjacency != value
            np.fill_diagonal(choices, False)
            if len(places := np.flatnonzero(choices)):
                one, other = divmod(places[rng.integers(len(places))], len(adjacency))
                adjacency[one, other] = adjacency[other, one] = value


class Augment(layers.Layer):
    """Applies `flips`, `crops` or `strong` to square pictures or feature maps.

    Args:
        kind: `flips` mirrors; `crops` also cuts a window; `strong` zooms, turns and changes light and colour.
        multiple: A crop's side is a multiple of this, so that it holds whole patches.
        keep_size: Enlarges a crop to the full size again, for a network that takes no other.
    """

    def __init__(self, kind: str, multiple: int = 1, keep_size: bool = False, **kwargs: Any) -> None:
        super().__init__(autocast=False, **kwargs)
        self.kind = kind
        self.multiple = multiple
        self.keep_size = keep_size

    def call(self, x: Tensor, draws: Tensor) -> Tensor:
        size = x.shape[1]
        if self.kind == "strong":
            return _relight(_zoom_and_turn(ops.cast(x, "float32"), draws), draws[:, 7:])
        if self.kind == "crops":
            crop = _window(x, draws, max(round(CROP_SHARE * size / self.multiple), 1) * self.multiple)
            return ops.image.resize(ops.cast(crop, "float32"), (size, size)) if self.keep_size else crop
        return _window(x, draws, size)


def _window(x: Tensor, draws: Tensor, side: int) -> Tensor:
    size, channels = x.shape[1], x.shape[3]

    def line(place: Tensor, flip: Tensor) -> Tensor:
        steps = ops.arange(side, dtype="int32")
        start = ops.minimum(ops.cast(place * (size - side + 1), "int32"), size - side)
        return start[:, None] + ops.where(flip[:, None] < 0.5, steps, side - 1 - steps)

    photos = ops.arange(ops.shape(x)[0], dtype="int32")[:, None, None]
    rows, columns = line(draws[:, 0], draws[:, 1]), line(draws[:, 2], draws[:, 3])
    places = (photos * size + rows[:, :, None]) * size + columns[:, None, :]
    return ops.take(ops.reshape(x, (-1, channels)), places, axis=0)


def _zoom_and_turn(x: Tensor, draws: Tensor) -> Tensor:
    size = x.shape[1]
    grid = ops.arange(size, dtype="float32")

    def resampling(place: Tensor, flip: Tensor, zoom: Tensor) -> Tensor:
        """A matrix for each photo that interpolates a window of one axis back to full length."""
        share = _SMALLEST_ZOOM_WINDOW + (1 - _SMALLEST_ZOOM_WINDOW) * zoom[:, None]
        source = place[:, None] * (1 - share) * (size - 1) + share * ops.where(
            flip[:, None] < 0.5, grid, size - 1 - grid
        )
        return ops.relu(1 - ops.abs(source[:, :, None] - grid))

    x = ops.einsum("bih,bhwc->biwc", resampling(draws[:, 0], draws[:, 1], draws[:, 4]), x)
    x = ops.einsum("bjw,biwc->bijc", resampling(draws[:, 2], draws[:, 3], draws[:, 5]), x)
    return ops.where(draws[:, 6, None, None, None] < 0.5, x, ops.transpose(x, (0, 2, 1, 3)))


def _relight(x: Tensor, draws: Tensor) -> Tensor:
    """Brightness, contrast and saturation. Hue is left alone: it tells diseases apart."""
    brightness, contrast, saturation = (0.8 + 0.4 * draws[:, index, None, None] for index in range(3))
    colours = ops.reshape(x, (-1, x.shape[1] * x.shape[2], 3))
    mixing = (saturation * ops.eye(3) + (1 - saturation) / 3) * contrast * brightness
    offset = ops.mean(colours, axis=(1, 2), keepdims=True) * (1 - contrast) * brightness
    return ops.reshape(ops.clip(ops.matmul(colours, mixing) + offset, 0, 255), (-1, *x.shape[1:]))
