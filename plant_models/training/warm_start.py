"""Putting an earlier run's weights into a network that is about to train, perhaps on other classes."""

import keras
import numpy as np

from plant_models.architectures.architecture import Architecture, Weights
from plant_models.errors import PlantModelsError
from plant_models.spec import ModelSpec


def start_from(
    earlier: keras.Model,
    network: keras.Model,
    architecture: Architecture,
    spec: ModelSpec,
    classes: tuple[list[str], list[str]],
    photos: np.ndarray | None,
) -> None:
    """`classes` are the earlier model's and the network's. `photos` are a few prepared pictures."""
    weights: Weights = {layer.name: layer.get_weights() for layer in earlier.layers if layer.weights}
    for name in spec.classifier_layers or list(weights)[-1:]:
        weights[name] = [_for_classes(array, *classes) for array in weights.get(name, [])]
    layers = [layer for layer in network.layers if layer.weights]
    try:
        # By place, since Keras numbers the layers that a user leaves unnamed.
        values = architecture.restore(weights, network, photos) if architecture.restore else list(weights.values())
        for layer, arrays in zip(layers, values, strict=True):
            layer.set_weights(arrays)
    except ValueError, KeyError:
        raise PlantModelsError(
            "The network has another shape than that of the run named with --from. Leave out the settings that change "
            "it, such as --image-size or --recipe, or use --teacher in place of --from."
        ) from None


def _for_classes(array: np.ndarray, before: list[str], now: list[str]) -> np.ndarray:
    """Each class keeps its own column, and a new one starts from their mean."""
    if array.shape[-1:] != (len(before),):
        return array
    return np.stack([array[..., before.index(name)] if name in before else array.mean(axis=-1) for name in now], -1)
