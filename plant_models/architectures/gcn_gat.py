"""GCN, GAT and GCN-GAT on superpixel graphs (arXiv 2504.04764)."""

import keras
from keras import layers

from plant_models.architectures.graph_layers import (
    GraphAttention,
    GraphConvolution,
    NodeMean,
    NormaliseAdjacency,
    Standardise,
)
from plant_models.architectures.layers import Tensor, logits_of
from plant_models.architectures.registry import EMBEDDING_LAYER
from plant_models.data.node_features import FEATURE_COUNTS
from plant_models.settings import Settings

_HEADS = 2
_DROPOUT = 0.1


def gcn(settings: Settings, class_count: int) -> keras.Model:
    return _network("gcn", ("gcn1", "gcn2"), settings, class_count)


def gat(settings: Settings, class_count: int) -> keras.Model:
    return _network("gat", ("gat1", "gat2"), settings, class_count)


def gcn_gat(settings: Settings, class_count: int) -> keras.Model:
    return _network("gcn_gat", ("gcn1", "gcn2", "gat1", "gat2"), settings, class_count)


def _network(name: str, graph_layers: tuple[str, ...], settings: Settings, class_count: int) -> keras.Model:
    assert settings.width and settings.node_features
    width = settings.width
    nodes = keras.Input((None, FEATURE_COUNTS[settings.node_features]), name="nodes")
    adjacency = keras.Input((None, None), name="adjacency")
    present = keras.Input((None,), name="present")
    normalised = NormaliseAdjacency(name="normalise_adjacency")(adjacency)

    def convolve(x: Tensor, layer: str) -> Tensor:
        shared = {"activation": "relu", "kernel_initializer": "he_uniform", "name": layer}
        if layer.startswith("gcn"):
            return GraphConvolution(width, **shared)([x, normalised])
        # The paper's heads are each of full width and averaged; ours share the width.
        channels = width // _HEADS if settings.residual else width
        attention = GraphAttention(channels, _HEADS, concat_heads=settings.residual, dropout_rate=0.0, **shared)
        return attention([x, adjacency])

    x = nodes
    if settings.residual:
        x = layers.Dense(2 * width, "relu", name="encode1")(Standardise(name="standardise")(x))
        x = layers.Dense(width, name="encode2")(x)
        for layer in graph_layers:
            y = convolve(layers.LayerNormalization(name=f"{layer}_norm")(x), layer)
            x = layers.Add(name=f"{layer}_add")([x, layers.Dropout(_DROPOUT, name=f"{layer}_dropout")(y)])
        x = layers.LayerNormalization(name="final_norm")(x)
    else:
        for layer in graph_layers:
            x = convolve(x, layer)
    x = layers.Identity(name="node_states")(x)
    x = NodeMean(name=EMBEDDING_LAYER)([x, present])
    x = layers.Dense(width, kernel_initializer="he_uniform", name="classifier")(x)
    x = layers.LeakyReLU(0.2, name="classifier_activation")(x)
    logits = logits_of(x, class_count, kernel_initializer="he_uniform")
    return keras.Model([nodes, adjacency, present], logits, name=name)
