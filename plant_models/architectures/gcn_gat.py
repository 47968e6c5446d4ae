"""GCN, GAT and GCN-GAT on superpixel graphs (arXiv 2504.04764)."""

from functools import partial

import keras
from keras import layers

from plant_models.architectures.architecture import TUNED, Architecture
from plant_models.architectures.graph_layers import (
    GraphAttention,
    GraphConvolution,
    NodeMean,
    NormaliseAdjacency,
    Standardise,
)
from plant_models.architectures.layers import Tensor, logits_of
from plant_models.backend import require_tensorflow
from plant_models.data.node_features import FEATURE_COUNTS
from plant_models.inputs import NODE_MASK
from plant_models.settings import Settings
from plant_models.spec import EMBEDDING_LAYER, ModelSpec

_HEADS = 2
_DROPOUT = 0.1


def gcn_gat(
    class_count: int,
    node_features: str = "rgb",
    width: int = 512,
    residual: bool = False,
    graph_layers: tuple[str, ...] = ("gcn1", "gcn2", "gat1", "gat2"),
) -> keras.Model:
    """The defaults are the paper's network. `residual` adds an encoder, skip connections and layer norms."""
    require_tensorflow("A graph model")
    nodes = keras.Input((None, FEATURE_COUNTS[node_features]), name="nodes")
    adjacency = keras.Input((None, None), name="adjacency")
    node_mask = keras.Input((None,), name=NODE_MASK)
    normalised = NormaliseAdjacency(name="normalise_adjacency")(adjacency)

    def convolve(x: Tensor, layer: str) -> Tensor:
        shared = {"activation": "relu", "kernel_initializer": "he_uniform", "name": layer}
        if layer.startswith("gcn"):
            return GraphConvolution(width, **shared)([x, normalised])
        # The paper's heads are each of full width and averaged; ours share the width.
        channels = width // _HEADS if residual else width
        attention = GraphAttention(channels, _HEADS, concat_heads=residual, dropout_rate=0.0, **shared)
        return attention([x, adjacency])

    x = nodes
    if residual:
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
    x = NodeMean(name=EMBEDDING_LAYER)([x, node_mask])
    x = layers.Dense(width, kernel_initializer="he_uniform", name="classifier")(x)
    x = layers.LeakyReLU(0.2, name="classifier_activation")(x)
    logits = logits_of(x, class_count, kernel_initializer="he_uniform")
    return keras.Model([nodes, adjacency, node_mask], logits, name="gcn_gat")


def _describe(model: keras.Model, settings: Settings) -> ModelSpec:
    attention = tuple(layer.name for layer in model.layers if isinstance(layer, GraphAttention))
    return ModelSpec(
        heatmap_layer="node_states",
        ood_layers=("nodes", EMBEDDING_LAYER),
        default_method="attention" if attention else "gradcam",
        attention_kind="edges" if attention else None,
        attention_layers=attention,
    )


# Batches of graphs vary in shape, and Spektral's layers compute in float32.
_SHARED = {
    "image_size": 128, "weights": "random", "batch_size": 32, "augmentation": "edges", "precision": "float32",
    "xla": False,
}  # fmt: skip
_PAPER = _SHARED | {"segments": 50, "epochs": 100, "learning_rate": 1e-3}
_TUNED = _SHARED | TUNED | {
    "node_features": "rich", "width": 96, "residual": True, "segments": 150, "epochs": 25, "learning_rate": 2e-3,
}  # fmt: skip


def _architecture(*graph_layers: str) -> Architecture:
    return Architecture(
        build=partial(gcn_gat, graph_layers=graph_layers),
        describe=_describe,
        recipes={"paper": _PAPER, "quick": _TUNED, "full": _TUNED},
        smallest_image=8,
    )


GCN = _architecture("gcn1", "gcn2")
GAT = _architecture("gat1", "gat2")
GCN_GAT = _architecture("gcn1", "gcn2", "gat1", "gat2")
