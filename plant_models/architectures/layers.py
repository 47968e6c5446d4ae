"""Layers and blocks that several image models share."""

from typing import Any

import keras
import numpy as np
from keras import layers, ops

from plant_models.spec import EMBEDDING_LAYER

Tensor = Any

_IMAGENET_MEAN = np.array([0.485, 0.456, 0.406])
_IMAGENET_DEVIATION = np.array([0.229, 0.224, 0.225])


def scale_pixels(image: Tensor) -> Tensor:
    """From RGB in 0..255 to what timm's ImageNet weights expect."""
    scale, offset = 1 / (255 * _IMAGENET_DEVIATION), -_IMAGENET_MEAN / _IMAGENET_DEVIATION
    return layers.Rescaling(scale.tolist(), offset.tolist(), name="scale_pixels", dtype="float32")(image)


def logits_of(features: Tensor, class_count: int, **options: Any) -> Tensor:
    return layers.Dense(class_count, name="logits", dtype="float32", **options)(features)


def add_positions(tokens: Tensor, dtype: str | None) -> Tensor:
    """Adds a learned vector to each token. The places are counted from the tokens, so that Keras alone can load it."""
    places = ops.cumsum(ops.ones_like(tokens[:, :, 0], "int32"), axis=1) - 1
    table = layers.Embedding(*tokens.shape[1:], name="position_table", dtype=dtype)
    return layers.Add(name="positions", dtype=dtype)([tokens, table(places)])


def transformer_block(x: Tensor, heads: int, key_size: int, mlp_size: int, name: str, dtype: str | None) -> Tensor:
    """A pre-norm block: self-attention, then an MLP, each added to its input."""
    width = x.shape[-1]
    y = layers.LayerNormalization(epsilon=1e-6, name=f"{name}_norm1", dtype=dtype)(x)
    y = layers.MultiHeadAttention(heads, key_size, name=f"{name}_attention", dtype=dtype)(y, y)
    x = layers.Add(name=f"{name}_add1", dtype=dtype)([x, y])
    y = layers.LayerNormalization(epsilon=1e-6, name=f"{name}_norm2", dtype=dtype)(x)
    y = layers.Dense(mlp_size, name=f"{name}_mlp1", dtype=dtype)(y)
    y = layers.Activation("gelu", name=f"{name}_gelu", dtype=dtype)(y)
    y = layers.Dense(width, name=f"{name}_mlp2", dtype=dtype)(y)
    return layers.Add(name=f"{name}_add2", dtype=dtype)([x, y])


def pool_tokens(tokens: Tensor) -> Tensor:
    tokens = layers.LayerNormalization(epsilon=1e-6, name="final_norm", dtype="float32")(tokens)
    return layers.GlobalAveragePooling1D(name=EMBEDDING_LAYER, dtype="float32")(tokens)


def attention_layers(model: keras.Model) -> tuple[str, ...]:
    return tuple(layer.name for layer in model.layers if isinstance(layer, layers.MultiHeadAttention))
