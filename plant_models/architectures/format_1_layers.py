"""Layers that `model.keras` files of format 1 name. Today's models use Keras's own in their place."""

from typing import Any

import keras
from keras import layers

from plant_models.architectures.layers import Tensor


@keras.saving.register_keras_serializable("plant_models")
class Gelu(layers.Activation):
    def __init__(self, activation: str = "gelu", **kwargs: Any) -> None:
        super().__init__(activation, **kwargs)


@keras.saving.register_keras_serializable("plant_models")
class ApplyGate(layers.Multiply):
    pass


@keras.saving.register_keras_serializable("plant_models")
class PositionEmbedding(layers.Add):
    def build(self, input_shape: tuple[int, ...]) -> None:
        self.table = self.add_weight(name="table", shape=input_shape[1:], initializer="zeros")

    def compute_output_spec(self, tokens: Tensor) -> Tensor:
        return keras.KerasTensor(tokens.shape, tokens.dtype)

    def compute_mask(self, tokens: Tensor, mask: None = None) -> None:
        return None

    def call(self, tokens: Tensor) -> Tensor:
        return tokens + self.table
