"""ImageNet weights from timm's safetensors files, put into Keras layers."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import keras
import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from plant_models.console import log
from plant_models.data.cache import build_once, key_of
from plant_models.errors import PlantModelsError, WeightsUnavailable

_FILE = "model.safetensors"
_TIMM_NAMES = {
    "kernel": "weight", "bias": "bias", "gamma": "weight", "beta": "bias",
    "moving_mean": "running_mean", "moving_variance": "running_var",
}  # fmt: skip


def load_pretrained(model: keras.Model, repository: str, modules: Mapping[str, str], weights: str) -> None:
    """Fills each layer named in `modules` from that timm module. `weights` is "imagenet" or a local file.

    A layer that joins a convolution and its norm names both modules, with a space between them.
    """
    wanted = {
        f"{module.split()[0 if variable.name == 'kernel' else -1]}.{_TIMM_NAMES[variable.name]}": variable
        for name, module in modules.items()
        for variable in model.get_layer(name).weights
    }
    names = sorted(wanted)
    file = Path(weights)
    if weights == "imagenet":
        file = build_once(
            f"weights/{key_of(repository, names)}.safetensors", lambda out: _fetch(repository, names, out)
        )
    try:
        with safe_open(file, "numpy") as tensors:
            for name, variable in wanted.items():
                variable.assign(_keras_layout(tensors.get_tensor(name), variable))
    except (OSError, SafetensorError, ValueError) as error:
        raise PlantModelsError(
            f"{file} does not hold the weights of {repository} ({error}). {_options(repository)}"
        ) from None


def _keras_layout(tensor: np.ndarray, variable: keras.Variable) -> np.ndarray:
    if tensor.ndim < 4:
        return tensor.T
    depthwise = variable.shape[-1] == 1
    return tensor.transpose((2, 3, 0, 1) if depthwise else (2, 3, 1, 0))


def _options(repository: str) -> str:
    return (
        f"Download https://huggingface.co/{repository}/resolve/main/{_FILE} and pass it as --weights FILE, "
        "or start from random weights, which is less accurate, with --weights random."
    )


def _fetch(repository: str, names: list[str], out: Path) -> None:
    """Downloads only the named tensors: PlantXViT needs 1 MB of VGG16's 553."""
    from huggingface_hub import get_session, hf_hub_url

    def read(start: int, stop: int) -> bytes:
        headers = {"Range": f"bytes={start}-{stop - 1}"}
        url = hf_hub_url(repository, _FILE)
        with get_session().stream("GET", url, headers=headers, follow_redirects=True, timeout=60) as response:
            if response.status_code != 206:
                raise OSError(f"the server answered {response.status_code} to a request for part of the file")
            return response.read()

    log.info(f"Fetching ImageNet weights from {repository}")
    try:
        body = 8 + int.from_bytes(read(0, 8), "little")
        header = json.loads(read(8, body))
        tensors = {}
        for run in _adjoining_runs(header, names):
            first, last = header[run[0]]["data_offsets"][0], header[run[-1]]["data_offsets"][1]
            data = read(body + first, body + last)
            for name in run:
                start, stop = header[name]["data_offsets"]
                tensors[name] = np.frombuffer(data[start - first : stop - first], "<f4").reshape(header[name]["shape"])
    except Exception as error:  # the hub's HTTP client has an error family of its own, which changes between releases
        raise WeightsUnavailable(f"The ImageNet weights cannot be fetched ({error}). {_options(repository)}") from None
    save_file(tensors, out)


def _adjoining_runs(header: dict[str, Any], names: list[str]) -> list[list[str]]:
    runs: list[list[str]] = []
    end = None
    for name in sorted(names, key=lambda name: header[name]["data_offsets"]):
        if header[name]["data_offsets"][0] != end:
            runs.append([])
        runs[-1].append(name)
        end = header[name]["data_offsets"][1]
    return runs
