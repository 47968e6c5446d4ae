"""Starting Keras without its start-up noise, and the few things that differ between back ends and devices.

Call `start()` before importing a module that imports Keras.
"""

import logging
import os
import platform
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, redirect_stdout, suppress
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

from plant_models.errors import PlantModelsError
from plant_models.parallel import core_count

REPLICA_KIND = "GPU"
_LIBRARIES = (
    "plant-models",
    "keras",
    "tensorflow",
    "jax",
    "numpy",
    "pillow",
    "scikit-learn",
    "scikit-image",
    "spektral",
)


@dataclass(frozen=True)
class Device:
    backend: str
    name: str
    gpus: int
    cores: int
    bfloat16: bool  # whether the hardware multiplies in bfloat16


@contextmanager
def held_output() -> Iterator[None]:
    """Holds back what libraries and their native code print in the block, and shows it only if the block fails."""
    sys.stderr.flush()
    original = os.dup(2)
    with tempfile.TemporaryFile() as held:
        os.dup2(held.fileno(), 2)
        try:
            with redirect_stdout(sys.stderr):
                yield
        except Exception:
            held.seek(0)
            os.write(original, held.read())
            raise
        finally:
            sys.stderr.flush()
            os.dup2(original, 2)
            os.close(original)


@cache
def start() -> Device:
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    # TensorFlow prints its first lines before it reads the log level.
    with held_output():
        import keras

        backend = keras.backend.backend()
        if backend not in ("tensorflow", "jax"):
            raise PlantModelsError(f"Keras is set to {backend}. Run this with KERAS_BACKEND=tensorflow or jax.")
        name, gpus, bfloat16 = _tensorflow_gpus() if backend == "tensorflow" else _jax_gpus()
    for logger in ("tensorflow", "absl"):
        logging.getLogger(logger).setLevel(logging.ERROR)
    if not gpus:
        cpu = _cpu_facts()
        name = cpu.get("model name", platform.machine())
        bfloat16 = backend == "tensorflow" and "avx512_bf16" in cpu.get("flags", "")
    return Device(backend, name, gpus, core_count(), bfloat16)


def require_tensorflow(purpose: str) -> None:
    if start().backend != "tensorflow":
        raise PlantModelsError(f"{purpose} needs the TensorFlow back end. Run it with KERAS_BACKEND=tensorflow.")


def compiled(function: Callable[..., Any], model: Any = None) -> Callable[..., Any]:
    """`function` as one graph on NumPy arrays. `model` owns the weights that it reads, unless it is a model itself."""
    import keras

    if start().backend == "tensorflow":
        import tensorflow as tf

        function = tf.function(function, reduce_retracing=True, autograph=False)
    else:
        function = _jitted(function, getattr(model or function, "variables", []))

    def call(*arrays: Any) -> Any:
        results = function(*keras.tree.map_structure(keras.ops.convert_to_tensor, arrays))
        return keras.tree.map_structure(keras.ops.convert_to_numpy, results)

    return call


def replicas(gpus: int) -> Callable[[], AbstractContextManager[Any]]:
    """Makes a context in which models are built and trained on `gpus` of TensorFlow's GPUs, sharing each batch."""
    if gpus == 1:
        return nullcontext
    import tensorflow as tf

    return tf.distribute.MirroredStrategy(tf.config.list_logical_devices(REPLICA_KIND)[:gpus]).scope


@contextmanager
def repeatable_sums() -> Iterator[None]:
    """Within the block, TensorFlow adds up gradients in one order, so that a seed gives one result.

    Its memory optimizer would rewrite the sums of a large graph to take each term as its thread finishes.
    `tf.config.optimizer` has no switch for that.
    """
    if start().backend != "tensorflow":
        yield
        return
    from tensorflow.python.eager import context

    eager = context.context()
    config, before = eager.config, eager.function_call_options
    rewrites = config.graph_options.rewrite_options
    rewrites.memory_optimization = rewrites.NO_MEM_OPT
    eager.function_call_options = context.FunctionCallOptions(config_proto=config)
    try:
        yield
    finally:
        eager.function_call_options = before


def unused_gpu(device: Device) -> str:
    """Why this machine's NVIDIA GPU cannot be used, or "" if it can, if it was hidden, or if there is none."""
    program = shutil.which("nvidia-smi")
    if device.gpus or not program or os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return ""
    listing = subprocess.run([program, "-L"], capture_output=True, text=True)
    said = (listing.stdout + listing.stderr).strip().partition("\n")[0]
    if listing.returncode:
        return f"nvidia-smi finds no working GPU: {said}"
    installed = " ".join(package.name or "" for package in metadata.distributions())
    if device.backend == "jax":
        cause = "JAX lacks a CUDA plug-in that suits the driver. Install one as JAX's manual describes"
    elif sys.platform == "win32":
        cause = "TensorFlow uses no GPU on Windows itself. Run this under WSL 2"
    elif "nvidia-cudnn" not in installed:
        cause = 'the CUDA libraries are not installed. Run pip install ".[cuda]" in the plant-models folder'
    else:
        cause = (
            "TensorFlow cannot start CUDA on it, which an old driver often causes. For its own reason, run: "
            "python -c \"import tensorflow as tf; tf.config.list_physical_devices('GPU')\""
        )
    return f"{said.partition(' (UUID')[0]} is not used, because {cause}."


def library_versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for name in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions


def _jitted(function: Callable[..., Any], variables: list[Any]) -> Callable[..., Any]:
    import jax
    import keras

    # Passed in, because JAX would freeze the weights that a function only closes over.
    @jax.jit
    def pure(weights: list[Any], *arrays: Any) -> Any:
        with keras.StatelessScope(list(zip(variables, weights, strict=True))):
            return function(*arrays)

    return lambda *arrays: pure([variable.value for variable in variables], *arrays)


def _tensorflow_gpus() -> tuple[str, int, bool]:
    import tensorflow as tf

    gpus = tf.config.get_visible_devices("GPU")
    details = tf.config.experimental.get_device_details(gpus[0]) if gpus else {}
    return details.get("device_name", "GPU"), len(gpus), details.get("compute_capability", (0, 0)) >= (8, 0)


def _jax_gpus() -> tuple[str, int, bool]:
    import jax

    gpus = [device for device in jax.devices() if device.platform == "gpu"]
    if not gpus:
        return "", 0, False
    capability = str(getattr(gpus[0], "compute_capability", "0"))
    return gpus[0].device_kind, len(gpus), capability.replace(".", "").isdigit() and float(capability) >= 8


def _cpu_facts() -> dict[str, str]:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    return {name.strip(): value.strip() for name, _, value in (line.partition(":") for line in lines)}
