"""Muon (Jordan et al., 2024) for convolution kernels, which Keras's own leaves to Adam."""

from typing import Any

import keras
from keras import ops

from plant_models.architectures.layers import Tensor

_ADAM_SHARE = 0.4  # of the rate, for all that is no kernel
_UPDATE_SIZE = 0.2  # the root mean square of an update, which is about Adam's (Liu et al., arXiv 2502.16982)


class KernelMuon(keras.optimizers.Muon):
    """A kernel is taken as a matrix with a column for each filter."""

    def __init__(self, weight_decay: float | None = None, **options: Any) -> None:
        own = {"adam_weight_decay": weight_decay, "adam_lr_ratio": _ADAM_SHARE, "rms_rate": None}
        super().__init__(weight_decay=weight_decay, **options | own)

    def _should_use_adamw(self, variable: keras.Variable) -> bool:
        return len(variable.shape) != 4

    def zeropower_via_newtonschulz5(self, x: Tensor, steps: int) -> Tensor:
        matrix = ops.reshape(x, (-1, x.shape[-1]))
        orthogonal = super().zeropower_via_newtonschulz5(matrix, steps)
        return ops.reshape(orthogonal, x.shape) * _UPDATE_SIZE * max(matrix.shape) ** 0.5
