"""Grad-CAM (Selvaraju et al., 2017) and Grad-CAM++ (Chattopadhay et al., 2018)."""

from typing import TYPE_CHECKING

import keras
import numpy as np
from keras import ops

from plant_models.architectures import graph_walk
from plant_models.architectures.layers import Tensor

if TYPE_CHECKING:
    from plant_models.explanations.subject import Case


def gradcam(case: "Case") -> np.ndarray:
    return case.on_pixels(case.traced("gradcam"))


def gradcam_plus_plus(case: "Case") -> np.ndarray:
    return case.on_pixels(case.traced("gradcam++"))


def read(model: keras.Model, layer: keras.Layer, values: graph_walk.Values, targets: Tensor) -> dict[str, Tensor]:
    """Both maps at `layer`, from the values of one forward pass."""
    activations, chosen = values[id(layer.output)], ops.one_hot(targets, model.output.shape[-1])
    # From logits: through a confident softmax the gradient is all zeros.
    gradients = ops.grad(lambda x: graph_walk.output_with(model, values, layer, x) * chosen)(activations)
    present = [values[id(tensor)] for tensor in model.inputs if tensor.name == "present"]
    return class_activations(activations, gradients, ops.sum(present[0], axis=1, keepdims=True) if present else None)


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
