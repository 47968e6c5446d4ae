"""The one place that starts Keras, quietly, and the few things that differ between its back ends.

Importing this starts it. The packages that use Keras do so first, so their modules import it as usual.
"""

import logging
import os
import platform
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from typing import Any

from plant_models.console import held_output
from plant_models.devices import Device, choose_cpu_kernels, cpu_facts
from plant_models.errors import PlantModelsError
from plant_models.parallel import core_count

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
# Both back ends would otherwise take most of a GPU's memory at once, and leave none for a second run.
os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
# Large tensors' memory is then used again. Fresh pages from the system can cost a light step more than its arithmetic.
os.environ.setdefault("TF_CPU_ALLOCATOR_USE_BFC", "true")
choose_cpu_kernels()
# TensorFlow prints its first lines before it reads the log level.
with held_output():
    import keras

    NAME = keras.backend.backend()
    if NAME == "tensorflow":
        import tensorflow as tf
        from tensorflow.python.eager import context
    elif NAME == "jax":
        import jax
    else:
        raise PlantModelsError(f"Keras is set to {NAME}. Run this with KERAS_BACKEND=tensorflow or jax.")
for _logger in ("tensorflow", "absl"):
    logging.getLogger(_logger).setLevel(logging.ERROR)

REPLICA_KIND = "GPU"


@cache
def current_device() -> Device:
    with held_output():
        name, gpus, bfloat16 = _tensorflow_gpus() if NAME == "tensorflow" else _jax_gpus()
    if not gpus:
        cpu = cpu_facts()
        name = cpu.get("model name", platform.machine())
        bfloat16 = NAME == "tensorflow" and "avx512_bf16" in cpu.get("flags", "")
    return Device(NAME, name, gpus, core_count(), bfloat16)


def require_tensorflow(purpose: str) -> None:
    if NAME != "tensorflow":
        raise PlantModelsError(f"{purpose} needs the TensorFlow back end. Run it with KERAS_BACKEND=tensorflow.")


def compiled(function: Callable[..., Any], model: Any = None) -> Callable[..., Any]:
    """`function` as one graph on NumPy arrays. `model` owns the weights that it reads, unless it is a model itself."""
    if NAME == "tensorflow":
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
    return tf.distribute.MirroredStrategy(tf.config.list_logical_devices(REPLICA_KIND)[:gpus]).scope


@contextmanager
def repeatable_sums() -> Iterator[None]:
    """Within the block, TensorFlow adds up gradients in one order, so that a seed gives one result.

    Its memory optimizer would rewrite the sums of a large graph to take each term as its thread finishes.
    `tf.config.optimizer` has no switch for that.
    """
    if NAME != "tensorflow":
        yield
        return
    eager = context.context()
    config, before = eager.config, eager.function_call_options
    rewrites = config.graph_options.rewrite_options
    rewrites.memory_optimization = rewrites.NO_MEM_OPT
    eager.function_call_options = context.FunctionCallOptions(config_proto=config)
    try:
        yield
    finally:
        eager.function_call_options = before


def _jitted(function: Callable[..., Any], variables: list[Any]) -> Callable[..., Any]:
    # Passed in, because JAX would freeze the weights that a function only closes over.
    @jax.jit
    def pure(weights: list[Any], *arrays: Any) -> Any:
        with keras.StatelessScope(list(zip(variables, weights, strict=True))):
            return function(*arrays)

    return lambda *arrays: pure([variable.value for variable in variables], *arrays)


def _tensorflow_gpus() -> tuple[str, int, bool]:
    gpus = tf.config.get_visible_devices("GPU")
    details = tf.config.experimental.get_device_details(gpus[0]) if gpus else {}
    return details.get("device_name", "GPU"), len(gpus), details.get("compute_capability", (0, 0)) >= (8, 0)


def _jax_gpus() -> tuple[str, int, bool]:
    gpus = [device for device in jax.devices() if device.platform == "gpu"]
    if not gpus:
        return "", 0, False
    capability = str(getattr(gpus[0], "compute_capability", "0"))
    return gpus[0].device_kind, len(gpus), capability.replace(".", "").isdigit() and float(capability) >= 8
