"""GCN, GAT and GCN-GAT on superpixel graphs (arXiv 2504.04764)."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import keras
from keras import layers

from plant_models.architectures.architecture import TUNED, Architecture
from plant_models.architectures.graph_layers import (
    GraphAttention,
    GraphConvolution,
    NodeMean,
    NodeSoftMaximum,
    NormaliseAdjacency,
    Omit,
    Standardise,
)
from plant_models.architectures.layers import Tensor, logits_of
from plant_models.backend import require_tensorflow
from plant_models.class_roles import healthy_classes
from plant_models.data.node_features import FEATURE_COUNTS
from plant_models.errors import PlantModelsError
from plant_models.inputs import NODE_MASK
from plant_models.settings import Settings
from plant_models.spec import EMBEDDING_LAYER, ModelSpec
from plant_models.tasks import Grade

_HEADS = 2
_DROPOUT = 0.1
# The evidence head: the noise on its standardised inputs, the temperature of its soft maximum, and how often in
# training it decides alone.
_NOISE, _TEMPERATURE, _NODES_ALONE = 0.8, 4.0, 0.25


def gcn_gat(
    class_count: int,
    node_features: str = "rgb",
    width: int = 512,
    residual: bool = False,
    head: str = "dense",
    healthy: str = "auto",
    class_names: Sequence[str] = (),
    graph_layers: tuple[str, ...] = ("gcn1", "gcn2", "gat1", "gat2"),
) -> keras.Model:
    """The defaults are the paper's network.

    Args:
        residual: Adds an encoder, skip connections and layer norms.
        head: "dense" classifies the mean node. "evidence" adds to that a soft maximum of each node's own scores.
    """
    require_tensorflow("A graph model")
    if head == "pooled":
        raise PlantModelsError("A graph model has no pooled head. Choose dense or evidence.")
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

    x = own = nodes
    if residual:
        own = Standardise(name="standardise")(nodes)
        x = layers.Dense(width, name="encode2")(layers.Dense(2 * width, "relu", name="encode1")(own))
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
    if head == "evidence":
        names = list(class_names) or [str(index) for index in range(class_count)]
        logits = _with_evidence(x, own, node_mask, names, healthy_classes(names, healthy))
    else:
        logits = logits_of(x, class_count, kernel_initializer="he_uniform")
    return keras.Model([nodes, adjacency, node_mask], logits, name="gcn_gat")


def _with_evidence(pooled: Tensor, own: Tensor, node_mask: Tensor, classes: list[str], healthy: list[str]) -> Tensor:
    """Each node is scored by its `own` look, since the graph layers spread a lesion's signs far over the leaf."""
    width = pooled.shape[-1]
    looks = layers.Dense(2 * width, "relu", name="looks1")(layers.GaussianNoise(_NOISE, name="noise")(own))
    looks = layers.Dense(width, name="looks2")(looks)
    scores = layers.Dense(len(classes), kernel_initializer="zeros", name="node_scores")(looks)
    # A lone healthy class has no scores, so it wins where nothing is found. Several need theirs to tell the crop.
    evidence = layers.Rescaling([float([name] != healthy) for name in classes], name="evidence")(scores)
    by_nodes = NodeSoftMaximum(_TEMPERATURE, name="best_nodes")([evidence, node_mask])
    by_graph = layers.Dense(len(classes), kernel_initializer="zeros", name="graph_scores")(pooled)
    # For some training photos the nodes must decide alone, or the graph layers would leave them nothing to learn.
    by_graph = Omit(_NODES_ALONE, noise_shape=(None, 1), name="graph_omitted")(by_graph)
    return layers.Add(name="logits")([by_nodes, by_graph])


def _adjust(settings: Settings) -> dict[str, Any]:
    """A grade depends on how much of the leaf is diseased, which the mean node tells."""
    return {"head": "dense"} if settings.task == Grade.name else {}


def _describe(model: keras.Model, settings: Settings) -> ModelSpec:
    attention = tuple(layer.name for layer in model.layers if isinstance(layer, GraphAttention))
    evidence = "evidence" if settings.head == "evidence" else None
    return ModelSpec(
        heatmap_layer="looks2" if evidence else "node_states",
        ood_layers=("nodes", EMBEDDING_LAYER),
        evidence_layer=evidence,
        classifier_layers=("node_scores", "graph_scores") if evidence else (),
        default_method=evidence or ("attention" if attention else "gradcam"),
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
    "head": "evidence",
}  # fmt: skip


def _architecture(*graph_layers: str) -> Architecture:
    return Architecture(
        build=partial(gcn_gat, graph_layers=graph_layers),
        describe=_describe,
        adjust=_adjust,
        recipes={"paper": _PAPER, "quick": _TUNED, "full": _TUNED},
        smallest_image=8,
    )


GCN = _architecture("gcn1", "gcn2")
GAT = _architecture("gat1", "gat2")
GCN_GAT = _architecture("gcn1", "gcn2", "gat1", "gat2")
