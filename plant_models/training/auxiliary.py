"""An auxiliary classifier (Szegedy et al., 2015): a second, linear head on an inner layer, for training only.

It gives the layers below a clean gradient from the first step, which they do not get through a narrow transformer.
"""

import keras
from keras import layers, ops

from plant_models.architectures.layers import Tensor
from plant_models.tasks import Objective


def with_auxiliary(network: keras.Model, layer: keras.Layer) -> keras.Model:
    """Shares the network's layers. Its output is the network's logits, and then those of the second head."""
    pooled = layers.GlobalAveragePooling2D(name="auxiliary_mean", dtype="float32")(layer.output)
    head = layers.Dense(network.output.shape[-1], kernel_initializer="zeros", name="auxiliary", dtype="float32")
    return keras.Model(network.input, ops.concatenate([network.output, head(pooled)], axis=-1))


def for_both_heads(objective: Objective) -> Objective:
    """The mean of the two losses, and the accuracy of the network's own head."""

    def loss(targets: Tensor, logits: Tensor) -> Tensor:
        own, auxiliary = ops.split(logits, 2, axis=-1)
        return (objective.loss(targets, own) + objective.loss(targets, auxiliary)) / 2

    return Objective(loss, lambda targets, logits: objective.is_right(targets, ops.split(logits, 2, axis=-1)[0]))
