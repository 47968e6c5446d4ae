"""Grad-CAM (Selvaraju et al., 2017) and Grad-CAM++ (Chattopadhay et al., 2018).

Where a layer norm takes the layer's cells, as in Lite, plain Grad-CAM goes dark on the lesions. The norm ignores a
cell's length, so each cell's gradient is at right angles to its activation. Attention puts most of the gradient on the
lesions' cells, so the mean gradient is theirs, and they are the very cells that score 0. There the norms and the
attention are held constant, and each cell is weighed by its own gradient (as in HiResCAM, Draelos and Carin, 2020).
"""

from itertools import takewhile

import numpy as np
from keras import layers, ops

from plant_models.architectures.graph_walk import LayerGraph, Step, Values
from plant_models.architectures.layers import Tensor
from plant_models.explanations.explainer import ExplainedModel, Explainer, ForwardPass, Traced
from plant_models.explanations.linearised import LINEARISED
from plant_models.inputs import NODE_MASK


class GradCam(Explainer):
    variant = "gradcam"

    @classmethod
    def fits(cls, model: ExplainedModel) -> bool:
        return model.layer is not None

    def trace(self, forward: ForwardPass) -> Tensor:
        return forward.shared("class activations", lambda: self._both_maps(forward))[self.variant]

    def heatmaps(self, traced: Traced) -> np.ndarray:
        return self.model.on_pixels(traced.values, traced.batch)

    def _both_maps(self, forward: ForwardPass) -> dict[str, Tensor]:
        graph, layer, values = self.model.graph, str(self.model.layer), forward.values
        activations, chosen = (
            graph.output_of(layer, values),
            ops.one_hot(forward.targets, graph.logits(values).shape[-1]),
        )
        if _is_normalised_next(graph, layer):
            gradients = ops.grad(lambda x: _linearised_logits(graph, values, layer, x) * chosen)(activations)
            own = ops.relu(ops.sum(activations * gradients, axis=-1))
            return class_activations(activations, gradients, None) | {"gradcam": own}
        # From logits: through a confident softmax the gradient is all zeros.
        gradients = ops.grad(lambda x: graph.logits_with(values, layer, x) * chosen)(activations)
        nodes = (
            ops.sum(graph.output_of(NODE_MASK, values), axis=1, keepdims=True) if NODE_MASK in graph.inputs else None
        )
        return class_activations(activations, gradients, nodes)


class GradCamPlusPlus(GradCam):
    variant = "gradcam++"

    @classmethod
    def fits(cls, model: ExplainedModel) -> bool:
        return GradCam.fits(model) and Explainer.fits(model)


def class_activations(activations: Tensor, gradients: Tensor, places: Tensor | None) -> dict[str, Tensor]:
    """Both maps, as a value for each cell, token or node. `places` counts the real nodes of padded graphs."""
    shape = (ops.shape(activations)[0], -1, activations.shape[-1])
    activations, gradients = ops.reshape(activations, shape), ops.reshape(gradients, shape)
    means = ops.mean(gradients, axis=1) if places is None else ops.sum(gradients, axis=1) / places
    # Grad-CAM++ weighs each positive gradient g by g^2 / (2 g^2 + g^3 sum(A)), in which g^2 cancels.
    positive = ops.relu(gradients)
    weighted = ops.divide_no_nan(positive, 2 + positive * ops.sum(activations, axis=1, keepdims=True))
    weights = ops.stack([means, ops.sum(weighted, axis=1)], axis=-1)
    maps = ops.relu(ops.matmul(activations, weights))
    return {"gradcam": maps[..., 0], "gradcam++": maps[..., 1]}


def _is_normalised_next(graph: LayerGraph, name: str) -> bool:
    """Whether the layer's output, however reshaped, goes to layer norms alone."""
    users = [step for step in graph.steps if id(graph.named[name].output) in step.sources]
    return bool(users) and all(
        isinstance(step.layer, layers.LayerNormalization)
        or (isinstance(step.layer, layers.Reshape) and _is_normalised_next(graph, step.layer.name))
        for step in users
    )


def _linearised_logits(graph: LayerGraph, values: Values, name: str, replacement: Tensor) -> Tensor:
    """As `LayerGraph.logits_with`, but with the gradient of the `LINEARISED` layers."""
    start = graph.named[name]
    earlier = set(map(id, takewhile(lambda step: step is not start, graph.steps)))

    def run(step: Step, inputs: list[Tensor]) -> Tensor:
        if step is start:
            return replacement
        if id(step) in earlier:
            return [values[id(output)] for output in step.outputs]
        if type(step.layer) not in LINEARISED or len(set(step.sources)) > 1:
            return step.apply(inputs)
        linear = LINEARISED[type(step.layer)](step.layer, ops.stop_gradient(inputs[0]))(inputs[0])
        return linear + ops.stop_gradient(values[id(step.output)] - linear)

    return graph.logits(graph.forward([values[id(tensor)] for tensor in graph.model.inputs], run))
