"""Layer-wise relevance propagation through a flat model: one forward pass, then one backward pass a composite.

Gates, attention weights and a layer norm's scale are held constant (Ali et al., 2022). That makes those layers
linear, and they share relevance in proportion to each input's contribution.
"""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import keras
import numpy as np
from keras import layers, ops

from plant_models.architectures import graph_walk
from plant_models.architectures.cbam import ApplyGate, ChannelGate, SpatialGate
from plant_models.architectures.layers import Gelu, PositionEmbedding, Tensor
from plant_models.errors import PlantModelsError
from plant_models.explanations.attention import head_weights
from plant_models.explanations.lrp_rules import COMPOSITES, Composite, Linear, Rule, epsilon, stabilised

if TYPE_CHECKING:
    from plant_models.explanations.subject import Case

# From a layer, its inputs, its output and the output's relevance, to the relevance of its leading inputs.
Passage = Callable[[Any, list[Tensor], Tensor, Tensor], list[Tensor]]


def lrp(case: "Case", method: str) -> np.ndarray:
    maps = np.einsum("...c->...", case.traced(method))  # far faster than `sum` along so short an axis
    if COMPOSITES[method].dense is epsilon:
        # That rule divides by the logit. For a negative one, evidence for the class would come out negative.
        maps[case.trace["logits"][np.arange(len(maps)), case.targets] < 0] *= -1
    return maps


def backward(
    model: keras.Model, names: Sequence[str], values: graph_walk.Values, linear: dict[str, Linear], targets: Tensor
) -> list[Tensor]:
    """For each composite, the relevance of every input value. It starts as 1 on the target's logit."""
    start = ops.one_hot(targets, model.output.shape[-1])
    flows = [{id(model.output): start} for _ in names]

    for layer in reversed(graph_walk.computing_layers(model)):
        # Composites that have agreed so far hold the same tensor, and share the work.
        done: dict[tuple[Rule | None, int], tuple[Tensor, list[Tensor]]] = {}
        for name, flow in zip(names, flows, strict=True):
            if (relevance := flow.pop(id(layer.output), None)) is None:
                continue
            rule = _rule(COMPOSITES[name], linear[layer.name]) if layer.name in linear else None
            if (key := (rule, id(relevance))) not in done:
                if rule:
                    shares = [rule(linear[layer.name], relevance)]
                else:
                    shares = _PASSAGES[type(layer)](
                        layer, graph_walk.inputs_of(layer, values), values[id(layer.output)], relevance
                    )
                done[key] = relevance, shares
            for source, share in zip(graph_walk.sources(layer), done[key][1], strict=False):
                flow[source] = flow[source] + share if source in flow else share
    return [flow[id(model.input)] for flow in flows]


def _rule(composite: Composite, layer: Linear) -> Rule:
    if isinstance(layer.layer, layers.Dense):
        return composite.dense
    return composite.first_conv if layer.bounds else composite.conv


def forward(model: keras.Model, images: Tensor) -> tuple[graph_walk.Values, dict[str, Linear]]:
    """Every layer's output, and the sums of the dense and convolutional ones."""
    linear: dict[str, Linear] = {}
    never_negative: set[int] = set()
    bounds = tuple(ops.full((1, *model.input.shape[1:]), value, "float32") for value in (0, 255))

    def step(layer: keras.Layer, inputs: list[Tensor]) -> Tensor:
        nonlocal bounds
        if type(layer) not in (*_PASSAGES, *_LINEAR, ChannelGate, SpatialGate):
            raise PlantModelsError(
                f"LRP has no rule for layer {layer.name!r}, a {type(layer).__name__}. Use another method."
            )
        signed = not never_negative.issuperset(graph_walk.sources(layer))
        if isinstance(layer, _LINEAR):
            linear[layer.name] = Linear(layer, inputs[0], signed, None if linear else (bounds[0], bounds[1]))
            if layer.activation is keras.activations.relu:
                never_negative.add(id(layer.output))
            return layer.activation(linear[layer.name].z)
        if isinstance(layer, layers.Rescaling) and not linear:
            bounds = tuple(map(layer, bounds))
        if isinstance(layer, ChannelGate | SpatialGate) or (isinstance(layer, _SIGN_KEEPING) and not signed):
            never_negative.add(id(layer.output))
        return graph_walk.apply(layer, inputs)

    return graph_walk.forward(model, images, step), linear


def _unchanged(layer: Any, inputs: list[Tensor], output: Tensor, relevance: Tensor) -> list[Tensor]:
    return [relevance]


def _routed(layer: Any, inputs: list[Tensor], output: Tensor, relevance: Tensor) -> list[Tensor]:
    """For layers that only move values. A max pool's relevance goes to the winner."""
    return list(ops.grad(lambda xs: graph_walk.apply(layer, xs) * relevance)(inputs))


def _in_proportion(layer: Any, inputs: list[Tensor], output: Tensor, relevance: Tensor) -> list[Tensor]:
    shares = _routed(layer, inputs, output, relevance / stabilised(output))
    return [x * share for x, share in zip(inputs, shares, strict=True)]


def _through(function: Callable[[Tensor], Tensor], x: Tensor, output: Tensor, relevance: Tensor) -> list[Tensor]:
    s = relevance / stabilised(output)
    return [x * ops.grad(lambda x: function(x) * s)(x)]


def _layer_norm(layer: Any, inputs: list[Tensor], output: Tensor, relevance: Tensor) -> list[Tensor]:
    scale = layer.gamma * ops.rsqrt(ops.var(inputs[0], axis=-1, keepdims=True) + layer.epsilon)
    return _through(lambda x: (x - ops.mean(x, axis=-1, keepdims=True)) * scale, inputs[0], output, relevance)


def _self_attention(layer: Any, inputs: list[Tensor], output: Tensor, relevance: Tensor) -> list[Tensor]:
    weights = head_weights(layer, inputs[0])

    def mix(x: Tensor) -> Tensor:
        return layer.output_dense(ops.einsum("bhqk,bkhd->bqhd", weights, layer.value_dense(x)))

    return _through(mix, inputs[0], output, relevance)


_LINEAR = (layers.Conv2D, layers.DepthwiseConv2D, layers.Dense)
_SIGN_KEEPING = (
    layers.MaxPooling2D, layers.AveragePooling2D, layers.GlobalAveragePooling2D, layers.Concatenate, layers.Flatten,
    layers.Reshape, layers.Dropout, ApplyGate,
)  # fmt: skip
_PASSAGES: dict[type, Passage] = {
    **dict.fromkeys((layers.Rescaling, layers.Dropout, Gelu, ApplyGate), _unchanged),
    **dict.fromkeys((layers.MaxPooling2D, layers.Concatenate, layers.Flatten, layers.Reshape), _routed),
    **dict.fromkeys((layers.Add, layers.AveragePooling2D, PositionEmbedding), _in_proportion),
    **dict.fromkeys((layers.GlobalAveragePooling1D, layers.GlobalAveragePooling2D), _in_proportion),
    layers.LayerNormalization: _layer_norm,
    layers.MultiHeadAttention: _self_attention,
}
