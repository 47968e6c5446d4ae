"""Published weights from safetensors files, put into Keras layers."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import keras
import numpy as np
from safetensors import SafetensorError, safe_open

from plant_models.architectures.architecture import Backbone
from plant_models.architectures.hub import other_ways, weights_file
from plant_models.errors import PlantModelsError
from plant_models.spec import Pretrained

_TIMM_NAMES = {
    "kernel": "weight", "bias": "bias", "gamma": "weight", "beta": "bias",
    "moving_mean": "running_mean", "moving_variance": "running_var",
}  # fmt: skip


@contextmanager
def published_tensors(source: Pretrained, weights: str, names: Sequence[str]) -> Iterator[Callable[[str], np.ndarray]]:
    """A function that reads any of `names`. `weights` is "imagenet" for the publisher's file, or a local one."""
    file = weights_file(source.repository, source.revision, names) if weights == "imagenet" else Path(weights)
    try:
        with safe_open(file, "numpy") as tensors:
            yield tensors.get_tensor
    except (OSError, SafetensorError, ValueError) as error:
        raise PlantModelsError(
            f"{file} does not hold the weights of {source.repository} ({error}). "
            + other_ways(source.repository, source.revision)
        ) from None


def timm_backbone(source: Pretrained, modules: Mapping[str, str]) -> Backbone:
    """`modules` gives timm's name for each layer. One that joins a convolution and its norm names both."""

    def load(model: keras.Model, source: Pretrained, weights: str) -> None:
        wanted = {
            f"{module.split()[0 if variable.name == 'kernel' else -1]}.{_TIMM_NAMES[variable.name]}": variable
            for name, module in modules.items()
            for variable in model.get_layer(name).weights
        }
        with published_tensors(source, weights, list(wanted)) as read:
            for name, variable in wanted.items():
                variable.assign(_keras_layout(read(name), variable))

    return Backbone(lambda settings: source, load, holds=modules.__contains__)


def _keras_layout(tensor: np.ndarray, variable: keras.Variable) -> np.ndarray:
    if tensor.ndim < 4:
        return tensor.T
    depthwise = variable.shape[-1] == 1
    return tensor.transpose((2, 3, 0, 1) if depthwise else (2, 3, 1, 0))
