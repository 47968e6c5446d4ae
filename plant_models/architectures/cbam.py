"""The convolutional block attention module (Woo et al., 2018): a channel gate, then a spatial gate."""

from typing import Any

import keras
import numpy as np
from keras import layers, ops

from plant_models.architectures.layers import Tensor


class _Gate(layers.Layer):
    """Weights between 0 and 1 to multiply features by.

    Args:
        start_open: Makes them run from 0 to 2 and start at exactly 1, which leaves pretrained features intact.
        l2: The penalty on the kernels.
    """

    def __init__(self, start_open: bool = False, l2: float = 0.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.start_open = start_open
        self.l2 = l2

    def _options(self, last: bool) -> dict[str, Any]:
        return {
            "kernel_initializer": "zeros" if last and self.start_open else "he_normal",
            "kernel_regularizer": keras.regularizers.L2(self.l2) if self.l2 else None,
            "dtype": self.dtype_policy,
        }

    def _squash(self, scores: Tensor) -> Tensor:
        return ops.sigmoid(scores) * (2 if self.start_open else 1)


@keras.saving.register_keras_serializable("plant_models")
class ChannelGate(_Gate):
    """A weight for each channel: one MLP on the channels' means and on their maxima, summed."""

    RATIO = 8

    def build(self, input_shape: tuple[int, ...]) -> None:
        channels = input_shape[-1]
        self.squeeze = layers.Dense(channels // self.RATIO, "relu", name="squeeze", **self._options(last=False))
        self.expand = layers.Dense(channels, name="expand", **self._options(last=True))
        self.squeeze.build((None, channels))
        self.expand.build((None, channels // self.RATIO))

    def call(self, x: Tensor) -> Tensor:
        scores = self.expand(self.squeeze(ops.mean(x, (1, 2)))) + self.expand(self.squeeze(ops.max(x, (1, 2))))
        return self._squash(scores)[:, None, None, :]


@keras.saving.register_keras_serializable("plant_models")
class SpatialGate(_Gate):
    """A weight for each place: a 7x7 convolution on the mean and the maximum over channels."""

    def build(self, input_shape: tuple[int, ...]) -> None:
        self.conv = layers.Conv2D(1, 7, padding="same", use_bias=False, name="conv", **self._options(last=True))
        self.conv.build((*input_shape[:-1], 2))

    def call(self, x: Tensor) -> Tensor:
        return self._squash(self.conv(_mean_and_maximum(x)))


@keras.saving.register_keras_serializable("plant_models")
class ContrastGate(SpatialGate):
    """A spatial gate that can only open further where the features are stronger than elsewhere in the photo.

    Left free, the gate saturates, or damps the lesions and peaks on the ground and in the padded corners.
    """

    _START = 0.1  # the weight of a place's own mean

    def build(self, input_shape: tuple[int, ...]) -> None:
        start = np.zeros((7, 7, 2, 1), np.float32)
        start[3, 3, 0] = self._START
        options = self._options(last=True) | {
            "kernel_initializer": keras.initializers.Constant(start),
            "kernel_constraint": keras.constraints.NonNeg(),
        }
        self.conv = layers.Conv2D(1, 7, padding="same", use_bias=False, name="conv", **options)
        self.conv.build((*input_shape[:-1], 2))

    def call(self, x: Tensor) -> Tensor:
        strength = ops.cast(_mean_and_maximum(x), "float32")
        mean, variance = ops.moments(strength, [1, 2], keepdims=True)
        return self._squash(self.conv((strength - mean) * ops.rsqrt(variance + 1e-3)))


def _mean_and_maximum(x: Tensor) -> Tensor:
    return ops.stack([ops.mean(x, -1), ops.max(x, -1)], axis=-1)


def cbam(x: Tensor, name: str, start_open: bool, l2: float, by_contrast: bool = False) -> Tensor:
    x = layers.Multiply(name=f"{name}_channel")([x, ChannelGate(start_open, l2, name=f"{name}_channel_gate")(x)])
    spatial = (ContrastGate if by_contrast else SpatialGate)(start_open, l2, name=f"{name}_spatial_gate")
    return layers.Multiply(name=name)([x, spatial(x)])
