"""Running a run's network on prepared photos: in Keras, or as a LiteRT copy that starts without TensorFlow."""

import os
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from plant_models import __version__, backend
from plant_models.architectures.registry import architecture_of
from plant_models.data.cache import build_once, cache_folder, key_of
from plant_models.data.digests import file_digest
from plant_models.deploy import litert
from plant_models.deploy.trained import Answering, load_model, outputs_of
from plant_models.runs import Run

# A larger model takes longer to convert than the copy would save.
_MOST_BYTES = 100 * 10**6


def keras_network(run: Run, model: Any) -> Answering:
    """From a batch to its `logits`, `embedding` and `features`."""
    network = backend.compiled(outputs_of(run, model), model)
    return lambda batch: network({tensor.name: batch[tensor.name] for tensor in model.inputs})


def fastest_network(run: Run, model: Any = None) -> Answering:
    """The same function, from the cached LiteRT copy where there can be one. `model` saves loading it again."""
    if copy := litert_copy(run, model):
        return litert.load(copy)
    return keras_network(run, model or load_model(run))


def litert_copy(run: Run, model: Any = None) -> Path | None:
    """Made on first use, for an image model on a CPU."""
    if architecture_of(run.settings.model).inputs != "image" or not find_spec("ai_edge_litert"):
        return None
    with suppress(OSError):  # predicting must not need a cache that can be written
        if run.model_file.stat().st_size > _MOST_BYTES:
            return None
        # A copy made while the GPU was hidden must not keep later commands off it.
        key = key_of(file_digest(run.model_file), run.settings.model, __version__, os.getenv("CUDA_VISIBLE_DEVICES"))
        name = f"networks/{key}.tflite"
        if (cache_folder() / name).exists() or (backend.start().backend, backend.start().gpus) == ("tensorflow", 0):
            copy = build_once(name, lambda file: _write_copy(run, model or load_model(run), file))
            return copy if copy.stat().st_size else None
    return None


def _write_copy(run: Run, model: Any, file: Path) -> None:
    """An empty file records that LiteRT cannot run this network, or gives other numbers than Keras."""
    probe = {"image": np.random.default_rng(0).integers(0, 256, (1, *model.input.shape[1:]), np.uint8)}
    expected = outputs_of(run, model)(probe)
    with suppress(Exception):  # the converter and the runtime each have their own kinds for a layer that they lack
        file.write_bytes(litert.convert(model, outputs_of(run, model)))
        actual = litert.load(file)(probe)
        if all(np.allclose(actual[name], expected[name], rtol=1e-3, atol=1e-3) for name in expected):
            return
    file.write_bytes(b"")
