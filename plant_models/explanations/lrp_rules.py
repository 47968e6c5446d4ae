"""The rules of layer-wise relevance propagation for a dense or convolutional layer, and the composites made of them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import keras
from keras import ops

from plant_models.architectures.layers import Tensor

EPSILON = 1e-6
GAMMA = 0.25


def stabilised(z: Tensor) -> Tensor:
    return z + ops.where(z < 0, -EPSILON, EPSILON)


class Linear:
    """One layer's `z = x w + b` on one batch. Rules share its sums, so each is computed once.

    Args:
        signed: Whether `x` can be negative. After a ReLU it cannot, which halves the work.
        bounds: The least and the greatest possible input, for the first layer.
    """

    def __init__(
        self, layer: keras.Layer, x: Tensor, signed: bool, bounds: tuple[Tensor, Tensor] | None = None
    ) -> None:
        self.layer, self.x, self.signed, self.bounds = layer, x, signed, bounds
        self.w = ops.convert_to_tensor(layer.kernel)
        self.b = ops.convert_to_tensor(layer.bias) if layer.use_bias else 0.0
        self.w_plus = ops.relu(self.w)
        self.w_minus = self.w - self.w_plus
        self.z = self.forward(x, self.w) + self.b

    def forward(self, x: Tensor, w: Tensor) -> Tensor:
        if isinstance(self.layer, keras.layers.DepthwiseConv2D):
            return ops.depthwise_conv(x, w, self.layer.strides, self.layer.padding)
        return self.layer.convolution_op(x, w) if isinstance(self.layer, keras.layers.Conv2D) else ops.matmul(x, w)

    def backward(self, s: Tensor, w: Tensor) -> Tensor:
        """The transpose of `forward`."""
        return ops.grad(lambda x: self.forward(x, w) * s)(self.x)

    @cached_property
    def z_plus(self) -> Tensor:
        """The sum of the positive terms of z."""
        z = self.forward(ops.relu(self.x) if self.signed else self.x, self.w_plus) + ops.maximum(self.b, 0.0)
        return z + self.forward(ops.minimum(self.x, 0.0), self.w_minus) if self.signed else z

    @cached_property
    def z_minus(self) -> Tensor:
        return ops.minimum(self.z - self.z_plus, 0.0)

    def spread(self, s: Tensor, plus: float, minus: float) -> Tensor:
        """Each input's terms times `s`, with the positive terms counted `plus` times and the negative `minus` times."""
        shares = self.backward(s, plus * self.w_plus + minus * self.w_minus)
        if self.signed and plus != minus:
            shares = ops.where(self.x < 0, self.backward(s, minus * self.w_plus + plus * self.w_minus), shares)
        return self.x * shares


Rule = Callable[[Linear, Tensor], Tensor]


def epsilon(layer: Linear, relevance: Tensor) -> Tensor:
    return layer.spread(relevance / stabilised(layer.z), 1, 1)


def z_plus(layer: Linear, relevance: Tensor) -> Tensor:
    return layer.spread(relevance / (layer.z_plus + EPSILON), 1, 0)


def alpha2_beta1(layer: Linear, relevance: Tensor) -> Tensor:
    return 2 * z_plus(layer, relevance) - layer.spread(relevance / (layer.z_minus - EPSILON), 0, 1)


def gamma(layer: Linear, relevance: Tensor) -> Tensor:
    """Favours the terms that have the output's sign."""
    favoured = ops.where(layer.z > 0, layer.z_plus, layer.z_minus)
    s = relevance / stabilised(layer.z + GAMMA * favoured)
    if layer.layer.activation is keras.activations.relu:
        # No relevance reaches a negative sum through a ReLU.
        return layer.spread(s, 1 + GAMMA, 1)
    return layer.spread(ops.where(layer.z > 0, s, 0.0), 1 + GAMMA, 1) + layer.spread(
        ops.where(layer.z < 0, s, 0.0), 1, 1 + GAMMA
    )


def flat(layer: Linear, relevance: Tensor) -> Tensor:
    w = ops.ones_like(layer.w)
    return layer.backward(relevance / stabilised(layer.forward(ops.ones_like(layer.x[:1]), w)), w)


def z_box(layer: Linear, relevance: Tensor) -> Tensor:
    assert layer.bounds
    low, high = layer.bounds
    s = relevance / stabilised(
        layer.z - layer.b - layer.forward(low, layer.w_plus) - layer.forward(high, layer.w_minus)
    )
    return (layer.x - low) * layer.backward(s, layer.w_plus) + (layer.x - high) * layer.backward(s, layer.w_minus)


@dataclass(frozen=True)
class Composite:
    first_conv: Rule
    conv: Rule
    dense: Rule


COMPOSITES = {
    "lrp-epsilon-plus": Composite(z_plus, z_plus, epsilon),
    "lrp-epsilon-plus-flat": Composite(flat, z_plus, epsilon),
    "lrp-epsilon-gamma-box": Composite(z_box, gamma, epsilon),
    "lrp-epsilon-alpha2-beta1-flat": Composite(flat, alpha2_beta1, epsilon),
    "lrp-excitation-backprop": Composite(z_plus, z_plus, z_plus),
}
