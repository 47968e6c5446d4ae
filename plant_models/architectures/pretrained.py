"""ImageNet weights from timm's safetensors files, put into Keras layers."""

from collections.abc import Mapping
from pathlib import Path

import keras
import numpy as np
from safetensors import SafetensorError, safe_open

from plant_models.architectures.hub import other_ways, weights_file
from plant_models.errors import PlantModelsError

_TIMM_NAMES = {
    "kernel": "weight", "bias": "bias", "gamma": "weight", "beta": "bias",
    "moving_mean": "running_mean", "moving_variance": "running_var",
}  # fmt: skip


def load_pretrained(
    model: keras.Model, repository: str, revision: str, modules: Mapping[str, str], weights: str
) -> None:
    """Fills each layer named in `modules` from that timm module. `weights` is "imagenet" or a local file.

    A layer that joins a convolution and its norm names both modules, with a space between them.
    """
    wanted = {
        f"{module.split()[0 if variable.name == 'kernel' else -1]}.{_TIMM_NAMES[variable.name]}": variable
        for name, module in modules.items()
        for variable in model.get_layer(name).weights
    }
    file = weights_file(repository, revision, list(wanted)) if weights == "imagenet" else Path(weights)
    try:
        with safe_open(file, "numpy") as tensors:
            for name, variable in wanted.items():
                variable.assign(_keras_layout(tensors.get_tensor(name), variable))
    except (OSError, SafetensorError, ValueError) as error:
        raise PlantModelsError(
            f"{file} does not hold the weights of {repository} ({error}). {other_ways(repository, revision)}"
        ) from None


def _keras_layout(tensor: np.ndarray, variable: keras.Variable) -> np.ndarray:
    if tensor.ndim < 4:
        return tensor.T
    depthwise = variable.shape[-1] == 1
    return tensor.transpose((2, 3, 0, 1) if depthwise else (2, 3, 1, 0))
