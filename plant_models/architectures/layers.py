"""Layers and blocks that several image models share."""

from typing import Any

import keras
import numpy as np
from keras import layers, ops

from plant_models.architectures.registry import EMBEDDING_LAYER

Tensor = Any

_IMAGENET_MEAN = np.array([0.485, 0.456, 0.406])
_IMAGENET_DEVIATION = np.array([0.229, 0.224, 0.225])


def scale_pixels(image: Tensor) -> Tensor:
    """From RGB in 0..255 to what timm's ImageNet weights expect."""
    scale, offset = 1 / (255 * _IMAGENET_DEVIATION), -_IMAGENET_MEAN / _IMAGENET_DEVIATION
    return layers.Rescaling(scale.tolist(), offset.tolist(), name="scale_pixels", dtype="float32")(image)


def logits_of(features: Tensor, class_count: int, **options: Any) -> Tensor:
    return layers.Dense(class_count, name="logits", dtype="float32", **options)(features)


@keras.saving.register_keras_serializable("plant_models")
class PositionEmbedding(layers.Layer):
    """Adds a learned vector to each token."""

    def build(self, input_shape: tuple[int, ...]) -> None:
        self.table = self.add_weight(name="table", shape=input_shape[1:], initializer="random_uniform")

    def call(self, tokens: Tensor) -> Tensor:
        return tokens + self.table


@keras.saving.register_keras_serializable("plant_models")
class Gelu(layers.Layer):
    """GELU written with `erf`. Keras's own uses `erfc`, which ONNX lacks."""

    def call(self, x: Tensor) -> Tensor:
        return 0.5 * x * (1 + ops.erf(x * 0.5**0.5))


def transformer_block(x: Tensor, heads: int, key_size: int, mlp_size: int, name: str, dtype: str | None) -> Tensor:
    """A pre-norm block: self-attention, then an MLP, each added to its input."""
    width = x.shape[-1]
    y = layers.LayerNormalization(epsilon=1e-6, name=f"{name}_norm1", dtype=dtype)(x)
    y = layers.MultiHeadAttention(heads, key_size, name=f"{name}_attention", dtype=dtype)(y, y)
    x = layers.Add(name=f"{name}_add1", dtype=dtype)([x, y])
    y = layers.LayerNormalization(epsilon=1e-6, name=f"{name}_norm2", dtype=dtype)(x)
    y = layers.Dense(mlp_size, name=f"{name}_mlp1", dtype=dtype)(y)
    y = Gelu(name=f"{name}_gelu", dtype=dtype)(y)
    y = layers.Dense(width, name=f"{name}_mlp2", dtype=dtype)(y)
    return layers.Add(name=f"{name}_add2", dtype=dtype)([x, y])


def pool_tokens(tokens: Tensor) -> Tensor:
    tokens = layers.LayerNormalization(epsilon=1e-6, name="final_norm", dtype="float32")(tokens)
    return layers.GlobalAveragePooling1D(name=EMBEDDING_LAYER, dtype="float32")(tokens)
