"""Grad-CAM (Selvaraju et al., 2017) and Grad-CAM++ (Chattopadhay et al., 2018)."""

import numpy as np
from keras import ops

from plant_models.architectures.layers import Tensor
from plant_models.explanations.explainer import ExplainedModel, Explainer, ForwardPass, Traced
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
