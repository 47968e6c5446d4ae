"""The arithmetic in a network, counted from its layers: two operations for each multiply-add."""

from math import prod

import keras
from keras import layers
from PIL import Image

from plant_models.architectures.graph_walk import LayerGraph, Step
from plant_models.architectures.layers import Tensor
from plant_models.architectures.networks import inputs_for
from plant_models.data.batches import collate
from plant_models.data.preprocessing import prepare
from plant_models.inputs import Preprocessing


def layer_flops(model: keras.Model, preprocessing: Preprocessing, a_value: int = 0) -> dict[str, int]:
    """Each layer's operations for one photo, in order. Activations, pooling and normalisation are not counted.

    `a_value` adds that many for each value that a layer writes, for an estimate of time.
    """
    counts = {}

    def run(step: Step, inputs: list[Tensor]) -> Tensor:
        output = step.apply(inputs)
        if isinstance(step.layer, keras.Layer):
            shape = keras.tree.flatten(output)[0].shape
            counts[step.layer.name] = 2 * _multiply_adds(step.layer, inputs, prod(shape[:-1])) + a_value * prod(shape)
        return output

    LayerGraph(model).forward(inputs_for(model, collate([prepare(Image.new("RGB", (8, 8)), preprocessing)])), run)
    return counts


def _multiply_adds(layer: keras.Layer, inputs: list[Tensor], places: int) -> int:
    """Every kernel entry is used once at each place of the output; attention and graphs also mix the places."""
    count = places * sum(prod(weight.shape) for weight in layer.weights if "kernel" in weight.name)
    if isinstance(layer, layers.MultiHeadAttention):
        return count + 2 * places**2 * layer.num_heads * layer.key_dim
    if hasattr(layer, "kernel") and len(inputs) == 2:
        return count + places**2 * prod(layer.kernel.shape[1:])
    return count
