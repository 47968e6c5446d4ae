"""Running a flat functional model layer by layer, so that any layer's input and output is at hand."""

from collections.abc import Callable
from typing import Any

import keras

from plant_models.architectures.layers import Tensor

# The tensor that each layer gave, by the identity of its symbolic output.
Values = dict[int, Tensor]


def sources(layer: keras.Layer) -> list[int]:
    return [id(tensor) for tensor in keras.tree.flatten(layer.input)]


def inputs_of(layer: keras.Layer, values: Values) -> list[Tensor]:
    return [values[source] for source in sources(layer)]


def apply(layer: keras.Layer, inputs: list[Tensor]) -> Tensor:
    # Attention takes its query and value as two arguments; the other layers with several inputs take a list.
    if len(inputs) == 1 or isinstance(layer, keras.layers.MultiHeadAttention):
        return layer(*inputs)
    return layer(inputs)


def computing_layers(model: keras.Model) -> list[keras.Layer]:
    return [layer for layer in model.layers if not isinstance(layer, keras.layers.InputLayer)]


def forward(model: keras.Model, inputs: Any, step: Callable[[keras.Layer, list[Tensor]], Tensor] = apply) -> Values:
    given = zip(model.inputs, keras.tree.flatten(inputs), strict=True)
    values = {id(tensor): keras.ops.cast(value, "float32") for tensor, value in given}
    for layer in computing_layers(model):
        values[id(layer.output)] = step(layer, inputs_of(layer, values))
    return values


def output_with(model: keras.Model, values: Values, layer: keras.Layer, replacement: Tensor) -> Tensor:
    """The model's output had `layer` given `replacement`. Only what depends on it is computed again."""
    changed = {id(layer.output): replacement}
    for later in computing_layers(model):
        if any(source in changed for source in sources(later)):
            changed[id(later.output)] = apply(later, inputs_of(later, values | changed))
    return changed[id(model.output)]
