"""The arithmetic in a network, counted from its layers: two operations for each multiply-add."""

from math import prod

import keras
from keras import layers
from PIL import Image

from plant_models.architectures import graph_walk
from plant_models.architectures.layers import Tensor
from plant_models.architectures.networks import inputs_for
from plant_models.data.batches import collate
from plant_models.data.preparation import prepare
from plant_models.settings import Preparation


def layer_flops(model: keras.Model, preparation: Preparation, a_value: int = 0) -> dict[str, int]:
    """Each layer's operations for one photo, in order. Activations, pooling and normalisation are not counted.

    `a_value` adds that many for each value that a layer writes, for an estimate of time.
    """
    counts = {}

    def step(layer: keras.Layer, inputs: list[Tensor]) -> Tensor:
        output = graph_walk.apply(layer, inputs)
        counts[layer.name] = 2 * _multiply_adds(layer, inputs, prod(output.shape[:-1])) + a_value * prod(output.shape)
        return output

    graph_walk.forward(model, inputs_for(model, collate([prepare(Image.new("RGB", (8, 8)), preparation)])), step)
    return counts


def _multiply_adds(layer: keras.Layer, inputs: list[Tensor], places: int) -> int:
    """Every kernel entry is used once at each place of the output; attention and graphs also mix the places."""
    count = places * sum(prod(weight.shape) for weight in layer.weights if "kernel" in weight.name)
    if isinstance(layer, layers.MultiHeadAttention):
        return count + 2 * places**2 * layer.num_heads * layer.key_dim
    if count and len(inputs) == 2:
        return count + places**2 * prod(layer.kernel.shape[1:])
    return count
