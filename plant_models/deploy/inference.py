"""The fastest way to run a run's network: a LiteRT copy that starts without TensorFlow, or else Keras."""

import os
import sys
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from plant_models import __version__
from plant_models.data.cache import build_once, cache_folder, key_of
from plant_models.deploy.formats import FORMATS
from plant_models.deploy.runtime import Runtime
from plant_models.files import file_digest
from plant_models.runs import Run


def fastest_network(run: Run, model: Any = None) -> Runtime:
    """From a batch to its `Outputs`. `model` saves loading it again."""
    if copy := litert_copy(run, model):
        return FORMATS["litert"].reader.load(copy)
    from plant_models.deploy.keras_runtime import keras_network, load_model

    return keras_network(run, model or load_model(run))


def litert_copy(run: Run, model: Any = None) -> Path | None:
    """Made on first use, for an image model on a CPU."""
    if not (run.preprocessing.kind.fixed_shape and find_spec("ai_edge_litert")):
        return None
    # A copy may have been made before this machine had a GPU that works.
    if (started := sys.modules.get("plant_models.backend")) and started.current_device().gpus:
        return None

    def write(file: Path) -> None:
        from plant_models.deploy.keras_runtime import load_model

        FORMATS["litert"].writer.write_copy(model or load_model(run), run.spec, file)

    with suppress(OSError):  # predicting must not need a cache that can be written
        if run.is_large:  # converting would take longer than the copy saves
            return None
        # A copy made while the GPU was hidden must not keep later commands off it.
        key = key_of(file_digest(run.model_file), run.spec, __version__, os.getenv("CUDA_VISIBLE_DEVICES"))
        name = f"networks/{key}.tflite"
        if (cache_folder() / name).exists() or _tensorflow_on_a_cpu():
            copy = build_once(name, write)
            return copy if copy.stat().st_size else None
    return None


def _tensorflow_on_a_cpu() -> bool:
    from plant_models import backend

    return backend.NAME == "tensorflow" and not backend.current_device().gpus
