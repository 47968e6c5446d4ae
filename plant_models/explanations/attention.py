"""What a network attends to, whatever the class: CBAM's gates, attention rollout, or GAT's edge weights."""

import keras
import numpy as np
from keras import ops

from plant_models.architectures.graph_walk import Step, Values
from plant_models.architectures.layers import Tensor
from plant_models.data.cache import Arrays
from plant_models.explanations.explainer import ExplainedModel, Explainer, ForwardPass, Traced
from plant_models.inputs import NODE_MASK


class Attention(Explainer):
    @classmethod
    def fits(cls, model: ExplainedModel) -> bool:
        return model.spec.attention_kind is not None

    def trace(self, forward: ForwardPass) -> Tensor:
        spec, values = self.model.spec, forward.values
        steps = [self.model.graph.named[name] for name in spec.attention_layers]
        if spec.attention_kind == "rollout":
            return _rollout(steps, values)
        if spec.attention_kind == "edges":
            # (photo, node, neighbour), averaged over layers and heads.
            return ops.mean(ops.stack([step.layer.coefficients(*step.inputs(values)) for step in steps]), axis=(0, 3))
        return [values[id(step.output)] for step in steps]

    def heatmaps(self, traced: Traced) -> np.ndarray:
        kind, values = self.model.spec.attention_kind, traced.values
        if kind == "gates":
            # The gain that the five gates together gave each place.
            return np.prod(self._spatial_gates(traced), axis=0)
        if kind == "edges":
            # The attention that each superpixel gets from itself and its neighbours.
            values = (values * traced.batch[NODE_MASK][..., None]).sum(axis=1)
        return self.model.on_pixels(values, traced.batch)

    def extras(self, traced: Traced) -> Arrays:
        kind = self.model.spec.attention_kind
        if kind != "gates":
            return {"edge-attention": traced.values} if kind == "edges" else {}
        gates = {
            "spatial": self._spatial_gates(traced),
            "channel": [gate[:, 0, 0] for gate in traced.values if gate.shape[-1] > 1],
        }
        return {f"{name}-gate{stage}": gate for name in gates for stage, gate in enumerate(gates[name], 1)}

    def _spatial_gates(self, traced: Traced) -> list[np.ndarray]:
        return [self.model.on_pixels(gate, traced.batch) for gate in traced.values if gate.shape[-1] == 1]


def head_weights(layer: keras.layers.MultiHeadAttention, tokens: Tensor) -> Tensor:
    """(photo, head, token, attended token)."""
    scores = ops.einsum("bqhd,bkhd->bhqk", layer.query_dense(tokens), layer.key_dense(tokens))
    return ops.softmax(scores / layer.key_dim**0.5)


def _rollout(steps: list[Step], values: Values) -> Tensor:
    """Each token's share in the pooled output (Abnar and Zuidema, 2020). The skip path carries half at each block."""
    share = None
    for step in reversed(steps):
        weights = ops.mean(head_weights(step.layer, step.inputs(values)[0]), axis=1)
        if share is None:
            share = ops.ones_like(weights[:, :1]) / weights.shape[-1]
        share = (share + ops.matmul(share, weights)) / 2
    assert share is not None
    return share[:, 0]
