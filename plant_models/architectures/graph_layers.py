"""Spektral's GCN and GAT layers on Keras 3, and the layers around them for padded batches."""

from collections.abc import Iterable
from typing import Any

import keras
import numpy as np
from keras import layers, ops
from spektral.layers import GATConv, GCNConv

from plant_models.architectures.layers import Tensor


@keras.saving.register_keras_serializable("plant_models")
class GraphConvolution(GCNConv):
    """Takes node features and the normalised adjacency."""

    def call(self, inputs: list[Tensor]) -> Tensor:
        # Keras 3 would pass a list of empty masks, which Spektral takes for a mask.
        return super().call(inputs)


@keras.saving.register_keras_serializable("plant_models")
class GraphAttention(GATConv):
    """Takes node features and the 0/1 adjacency, and adds the self-loops itself."""

    def call(self, inputs: list[Tensor]) -> Tensor:
        return super().call(inputs)

    def coefficients(self, nodes: Tensor, adjacency: Tensor) -> Tensor:
        """How much each node attends to each other: (graph, node, head, neighbour)."""
        return self._call_dense(nodes, adjacency)[1]


@keras.saving.register_keras_serializable("plant_models")
class NormaliseAdjacency(layers.Layer):
    """D^-1/2 (A + I) D^-1/2. A padded node has only its self-loop, so it touches no real one."""

    def call(self, adjacency: Tensor) -> Tensor:
        place = ops.arange(ops.shape(adjacency)[-1])
        looped = adjacency + ops.cast(place[:, None] == place, adjacency.dtype)
        scale = ops.rsqrt(ops.sum(looped, axis=-1))
        return looped * scale[:, :, None] * scale[:, None, :]


@keras.saving.register_keras_serializable("plant_models")
class NodeMean(layers.Layer):
    """The mean over a graph's real nodes, which the node mask marks with 1."""

    def call(self, inputs: list[Tensor]) -> Tensor:
        nodes, node_mask = inputs
        return ops.sum(nodes * node_mask[..., None], axis=1) / ops.sum(node_mask, axis=1, keepdims=True)


@keras.saving.register_keras_serializable("plant_models")
class NodeSoftMaximum(layers.Layer):
    """t log mean exp(score / t) over a graph's real nodes: from their maximum towards their mean as t rises."""

    def __init__(self, temperature: float, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.temperature = temperature

    def call(self, inputs: list[Tensor]) -> Tensor:
        scores, node_mask = inputs
        real = ops.where(node_mask[..., None] > 0, scores / self.temperature, -1e9)
        return self.temperature * (ops.logsumexp(real, axis=1) - ops.log(ops.sum(node_mask, axis=1, keepdims=True)))


@keras.saving.register_keras_serializable("plant_models")
class Omit(layers.Dropout):
    """Dropout that leaves what it keeps at its size, so that predicting is like a step in which it was kept."""

    def call(self, inputs: Tensor, training: bool = False) -> Tensor:
        return super().call(inputs, training) * (1 - self.rate) if training else inputs


@keras.saving.register_keras_serializable("plant_models")
class Standardise(layers.Layer):
    """Brings each feature to mean 0 and deviation 1, by statistics that `fit_to` takes from training photos."""

    def build(self, input_shape: tuple[int, ...]) -> None:
        self.mean = self.add_weight(name="mean", shape=input_shape[-1:], initializer="zeros", trainable=False)
        self.deviation = self.add_weight(name="deviation", shape=input_shape[-1:], initializer="ones", trainable=False)

    def fit_to(self, photos: Iterable[dict[str, Any]]) -> None:
        nodes = np.concatenate([photo["nodes"] for photo in photos])
        self.mean.assign(nodes.mean(axis=0))
        self.deviation.assign(nodes.std(axis=0) + 1e-3)

    def call(self, nodes: Tensor) -> Tensor:
        return (nodes - self.mean) / self.deviation
