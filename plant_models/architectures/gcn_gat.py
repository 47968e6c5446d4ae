"""GCN, GAT and GCN-GAT on superpixel graphs (arXiv 2504.04764)."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import keras
from keras import layers, ops

from plant_models.architectures.architecture import TUNED, Architecture
from plant_models.architectures.graph_layers import (
    GraphAttention,
    GraphConvolution,
    NodeMean,
    NodeSoftMaximum,
    NormaliseAdjacency,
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
        head: "dense" classifies the mean node. "evidence" scores each node, and pools the scores.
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
        x = layers.Dense(2 * width, "relu", name="encode1")(Standardise(name="standardise")(x))
        x = own = layers.Dense(width, name="encode2")(x)
        for layer in graph_layers:
            y = convolve(layers.LayerNormalization(name=f"{layer}_norm")(x), layer)
            x = layers.Add(name=f"{layer}_add")([x, layers.Dropout(_DROPOUT, name=f"{layer}_dropout")(y)])
        x = layers.LayerNormalization(name="final_norm")(x)
    else:
        for layer in graph_layers:
            x = convolve(x, layer)
    states = layers.Identity(name="node_states")(x)
    if head == "evidence":
        names = list(class_names) or [str(index) for index in range(class_count)]
        logits = _evidence_head(own, states, node_mask, names, healthy_classes(names, healthy))
    else:
        x = NodeMean(name=EMBEDDING_LAYER)([states, node_mask])
        x = layers.Dense(width, kernel_initializer="he_uniform", name="classifier")(x)
        x = layers.LeakyReLU(0.2, name="classifier_activation")(x)
        logits = logits_of(x, class_count, kernel_initializer="he_uniform")
    return keras.Model([nodes, adjacency, node_mask], logits, name="gcn_gat")


def _evidence_head(own: Tensor, states: Tensor, node_mask: Tensor, classes: list[str], healthy: list[str]) -> Tensor:
    """A node's score comes from its `own` look, and its state after the graph layers can only lower it.

    Those layers spread a lesion's signs far over the leaf, so scores from the states alone would peak anywhere.
    """
    looks = layers.Dense(states.shape[-1], "relu", name="looks")(layers.LayerNormalization(name="own_norm")(own))
    # One layer for both, so that `--from` finds every class's weights in one place.
    scorer = layers.EinsumDense("bnkw,kwc->bnkc", (None, 2, len(classes)), bias_axes="kc", name="scores")
    signs, context = ops.unstack(scorer(ops.stack([looks, states], axis=2)), axis=2)
    scores = signs + ops.log_sigmoid(context)
    # A lone healthy class has no scores, so it wins where nothing is found. Several need theirs to tell the crop.
    evidence = layers.Rescaling([float([name] != healthy) for name in classes], name="evidence")(scores)
    return NodeSoftMaximum(name="logits")([evidence, node_mask])


def _adjust(settings: Settings) -> dict[str, Any]:
    """A grade depends on how much of the leaf is diseased, which the mean node tells."""
    return {"head": "dense"} if settings.task == Grade.name else {}


def _describe(model: keras.Model, settings: Settings) -> ModelSpec:
    attention = tuple(layer.name for layer in model.layers if isinstance(layer, GraphAttention))
    evidence = "evidence" if settings.head == "evidence" else None
    embedding = "node_states" if evidence else EMBEDDING_LAYER
    return ModelSpec(
        heatmap_layer="looks" if evidence else "node_states",
        ood_layers=("nodes", embedding),
        embedding_layer=embedding,
        evidence_layer=evidence,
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
