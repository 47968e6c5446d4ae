"""Layer-wise relevance propagation through a flat model: one forward pass, then one backward pass a composite.

Gates, attention weights and a layer norm's scale are held constant (Ali et al., 2022). That makes those layers
linear, and they share relevance in proportion to each input's contribution.
"""

from collections.abc import Callable
from functools import partial

import keras
import numpy as np
from keras import layers, ops

from plant_models.architectures.cbam import ChannelGate, SpatialGate
from plant_models.architectures.graph_walk import LayerGraph, Step
from plant_models.architectures.layers import Tensor
from plant_models.errors import PlantModelsError
from plant_models.explanations.explainer import ExplainedModel, Explainer, ForwardPass, Traced
from plant_models.explanations.linearised import LINEARISED
from plant_models.explanations.lrp_rules import COMPOSITES, Composite, Linear, Rule, epsilon, stabilised

# From a step, its inputs, its output and the output's relevance, to the relevance of its leading inputs.
PropagationRule = Callable[[Step, list[Tensor], Tensor, Tensor], list[Tensor]]


class Lrp(Explainer):
    """`name` picks the composite."""

    fine = True

    @classmethod
    def fits(cls, model: ExplainedModel) -> bool:
        return super().fits(model) and not layers_without_rule(model.graph)

    def forward(self, inputs: Tensor) -> ForwardPass:
        """It keeps the sums of the dense and convolutional layers, which the rules need."""
        linear: dict[int, Linear] = {}
        never_negative: set[int] = set()
        bounds = tuple(ops.full((1, *inputs.shape[1:]), value, "float32") for value in (0, 255))

        def run(step: Step, inputs: list[Tensor]) -> Tensor:
            nonlocal bounds
            layer, signed = step.layer, not never_negative.issuperset(step.sources)
            if isinstance(layer, _LINEAR):
                linear[id(step)] = sums = Linear(layer, inputs[0], signed, None if linear else (bounds[0], bounds[1]))
                if layer.activation is keras.activations.relu:
                    never_negative.add(id(step.output))
                return layer.activation(sums.z)
            if isinstance(layer, layers.Rescaling) and not linear:
                bounds = tuple(map(layer, bounds))
            if isinstance(layer, _GATES) or (isinstance(layer, _SIGN_KEEPING) and not signed):
                never_negative.add(id(step.output))
            return step.apply(inputs)

        return ForwardPass(self.model.graph.forward(inputs, run), _shared={"linear": linear})

    def trace(self, forward: ForwardPass) -> Tensor:
        """The relevance of every input value. It starts as 1 on the target's logit."""
        network = self.model.network
        linear: dict[int, Linear] = forward.shared("linear", dict)
        start = forward.shared("relevance", lambda: ops.one_hot(forward.targets, network.output.shape[-1]))
        flow = {id(network.outputs[0]): start}
        for step in reversed(self.model.graph.steps):
            if (relevance := flow.pop(id(step.output), None)) is None:
                continue
            rule = _rule(COMPOSITES[self.name], linear[id(step)]) if id(step) in linear else None
            # Composites that have agreed so far hold the same tensor, and share the work. It is kept for its id.
            key = id(step), rule, id(relevance)
            _, passed = forward.shared(key, partial(_pass_back, step, rule, forward, relevance))
            for source, share in zip(step.sources, passed, strict=False):
                flow[source] = flow[source] + share if source in flow else share
        return flow[id(network.inputs[0])]

    def heatmaps(self, traced: Traced) -> np.ndarray:
        maps = np.einsum("...c->...", traced.values)  # far faster than `sum` along so short an axis
        if COMPOSITES[self.name].dense is epsilon:
            # That rule divides by the logit. For a negative one, evidence for the class would come out negative.
            maps[traced.logits[np.arange(len(maps)), traced.targets] < 0] *= -1
        return maps


def layers_without_rule(graph: LayerGraph) -> list[str]:
    """Of those that relevance reaches. It stops at a gate, which is held constant, and at a table of positions."""
    reached, lacking = {id(graph.model.outputs[0])}, []
    for step in reversed(graph.steps):
        if id(step.output) in reached:
            rule = _propagation(step)
            if rule is None and type(step.layer) not in _LINEAR:
                lacking.append(step.layer.name)
            if rule is not _absorbed:
                reached.update(step.sources[:1] if rule is _unchanged else step.sources)
    return lacking


def _propagation(step: Step) -> PropagationRule | None:
    layer = step.layer
    if isinstance(layer, layers.Multiply):
        # Features times a gate, which has one cell or is smaller. Of two like factors, neither can be held constant.
        features, gate, *others = (tensor.shape for tensor in step.symbolic_inputs)
        is_gate = gate[1:-1] == (1, 1) or gate != features
        return _unchanged if is_gate and features == step.output.shape and not others else None
    if isinstance(layer, layers.MultiHeadAttention) and len(set(step.sources)) > 1:
        return None
    return next((rule for kind, rule in _PROPAGATION.items() if isinstance(layer, kind)), None)


def _pass_back(step: Step, rule: Rule | None, forward: ForwardPass, relevance: Tensor) -> tuple[Tensor, list[Tensor]]:
    if rule:
        linear: dict[int, Linear] = forward.shared("linear", dict)
        return relevance, [rule(linear[id(step)], relevance)]
    propagate = _propagation(step)
    if propagate is None:
        raise PlantModelsError(
            f"LRP has no rule for layer {step.layer.name!r}, a {type(step.layer).__name__}. Use another method."
        )
    return relevance, propagate(step, step.inputs(forward.values), forward.values[id(step.output)], relevance)


def _rule(composite: Composite, layer: Linear) -> Rule:
    if isinstance(layer.layer, layers.Dense):
        return composite.dense
    return composite.first_conv if layer.bounds else composite.conv


def _absorbed(step: Step, inputs: list[Tensor], output: Tensor, relevance: Tensor) -> list[Tensor]:
    """As by a bias."""
    return []


def _unchanged(step: Step, inputs: list[Tensor], output: Tensor, relevance: Tensor) -> list[Tensor]:
    return [relevance]


def _routed(step: Step, inputs: list[Tensor], output: Tensor, relevance: Tensor) -> list[Tensor]:
    """For layers that only move values. A max pool's relevance goes to the winner."""
    return list(ops.grad(lambda xs: step.apply(xs) * relevance)(inputs))


def _in_proportion(step: Step, inputs: list[Tensor], output: Tensor, relevance: Tensor) -> list[Tensor]:
    shares = _routed(step, inputs, output, relevance / stabilised(output))
    return [x * share for x, share in zip(inputs, shares, strict=True)]


def _through(function: Callable[[Tensor], Tensor], x: Tensor, output: Tensor, relevance: Tensor) -> list[Tensor]:
    s = relevance / stabilised(output)
    return [x * ops.grad(lambda x: function(x) * s)(x)]


def _linearised(kind: type, step: Step, inputs: list[Tensor], output: Tensor, relevance: Tensor) -> list[Tensor]:
    return _through(LINEARISED[kind](step.layer, inputs[0]), inputs[0], output, relevance)


_LINEAR = (layers.Conv2D, layers.DepthwiseConv2D, layers.Dense)
_GATES = (ChannelGate, SpatialGate)
_SIGN_KEEPING = (
    layers.MaxPooling2D, layers.AveragePooling2D, layers.GlobalAveragePooling2D, layers.Concatenate, layers.Flatten,
    layers.Reshape, layers.Dropout, layers.Multiply,
)  # fmt: skip
_PROPAGATION: dict[type, PropagationRule] = {
    **dict.fromkeys((type(None), layers.Rescaling, layers.Dropout, layers.Activation, layers.ReLU), _unchanged),
    **dict.fromkeys((layers.MaxPooling2D, layers.Concatenate, layers.Flatten, layers.Reshape), _routed),
    **dict.fromkeys((layers.Add, layers.AveragePooling2D), _in_proportion),
    **dict.fromkeys((layers.GlobalAveragePooling1D, layers.GlobalAveragePooling2D), _in_proportion),
    layers.Embedding: _absorbed,
    **{kind: partial(_linearised, kind) for kind in LINEARISED},
}
