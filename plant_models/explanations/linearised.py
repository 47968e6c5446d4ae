"""A layer norm and self-attention as linear functions, with the norm's scale and the attention weights held as they
are at `held` (Ali et al., 2022). Their plain gradients say little about what an input contributed.
"""

from collections.abc import Callable

from keras import layers, ops

from plant_models.architectures.layers import Tensor
from plant_models.explanations.attention import head_weights


def _layer_norm(layer: layers.LayerNormalization, held: Tensor) -> Callable[[Tensor], Tensor]:
    gain = layer.gamma if layer.scale else 1.0
    scale = gain * ops.rsqrt(ops.var(held, axis=-1, keepdims=True) + layer.epsilon)
    return lambda x: (x - ops.mean(x, axis=-1, keepdims=True)) * scale


def _self_attention(layer: layers.MultiHeadAttention, held: Tensor) -> Callable[[Tensor], Tensor]:
    weights = head_weights(layer, held)
    return lambda x: layer.output_dense(ops.einsum("bhqk,bkhd->bqhd", weights, layer.value_dense(x)))


LINEARISED: dict[type, Callable[..., Callable[[Tensor], Tensor]]] = {
    layers.LayerNormalization: _layer_norm,
    layers.MultiHeadAttention: _self_attention,
}
