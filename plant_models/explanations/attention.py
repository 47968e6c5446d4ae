"""What a network attends to, whatever the class: CBAM's gates, attention rollout, or GAT's edge weights."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import keras
import numpy as np
from keras import ops

from plant_models.architectures.graph_walk import Values, inputs_of
from plant_models.architectures.layers import Tensor

if TYPE_CHECKING:
    from plant_models.explanations.subject import Case


def attention(case: "Case") -> np.ndarray:
    kind = case.subject.architecture.attention_kind
    if kind == "gates":
        # The gain that the five gates together gave each place.
        return np.prod(spatial_gates(case), axis=0)
    if kind == "edges":
        # The attention that each superpixel gets from itself and its neighbours.
        return case.on_pixels((edge_attention(case) * case.batch["present"][..., None]).sum(axis=1))
    return case.on_pixels(case.traced("attention")[0])


def spatial_gates(case: "Case") -> list[np.ndarray]:
    return [case.on_pixels(gate) for gate in case.traced("attention") if gate.shape[-1] == 1]


def channel_gates(case: "Case") -> list[np.ndarray]:
    return [gate[:, 0, 0] for gate in case.traced("attention") if gate.shape[-1] > 1]


def edge_attention(case: "Case") -> np.ndarray:
    """(photo, node, neighbour), averaged over heads and layers."""
    return np.mean(case.traced("attention"), axis=0)


def read(kind: str | None, layers: Iterable[Any], values: Values) -> list[Tensor]:
    """The attention in one forward pass."""
    if kind == "rollout":
        return [_rollout(list(layers), values)]
    if kind == "edges":
        return [ops.mean(layer.coefficients(*inputs_of(layer, values)), axis=2) for layer in layers]
    return [values[id(layer.output)] for layer in layers]


def head_weights(layer: keras.layers.MultiHeadAttention, tokens: Tensor) -> Tensor:
    """(photo, head, token, attended token)."""
    scores = ops.einsum("bqhd,bkhd->bhqk", layer.query_dense(tokens), layer.key_dense(tokens))
    return ops.softmax(scores / layer.key_dim**0.5)


def _rollout(layers: list[keras.layers.MultiHeadAttention], values: Values) -> Tensor:
    """Each token's share in the pooled output (Abnar and Zuidema, 2020). The skip path carries half at each block."""
    share = None
    for layer in reversed(layers):
        weights = ops.mean(head_weights(layer, inputs_of(layer, values)[0]), axis=1)
        if share is None:
            share = ops.ones_like(weights[:, :1]) / weights.shape[-1]
        share = (share + ops.matmul(share, weights)) / 2
    assert share is not None
    return share[:, 0]
