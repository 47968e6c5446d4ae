"""`--device`: choosing between the CPU and a GPU, which must be done before Keras starts."""

import os
import re
import sys

from plant_models.devices import HIDDEN, VISIBLE, unused_gpu
from plant_models.errors import PlantModelsError


def use_device(name: str) -> None:
    """Chooses where this process computes. Call it before anything imports Keras.

    Args:
        name: "auto" takes a GPU if one works, and "cpu" leaves it alone. "gpu" fails without one, and "gpu:1" takes
            the second of those that the process may use.
    """
    if not (chosen := re.fullmatch(r"auto|cpu|gpu(?::([0-9]+))?", name)):
        raise PlantModelsError(f"--device takes auto, cpu, gpu, or a GPU's number as in gpu:1. {name!r} is none.")
    if name == "cpu" and os.environ.get(VISIBLE) not in HIDDEN:
        _set_before_keras({VISIBLE: "-1", "JAX_PLATFORMS": "cpu"})
    elif chosen[1]:
        _set_before_keras(_only_gpu(int(chosen[1])))
    if name.startswith("gpu"):
        from plant_models.backend import current_device

        if not current_device().gpus:
            cause = unused_gpu(current_device()) or "No such NVIDIA GPU is to be seen."
            raise PlantModelsError(f"--device {name} cannot be used. {cause} Leave --device out to use what there is.")


def _only_gpu(number: int) -> dict[str, str]:
    if VISIBLE not in os.environ:
        return {VISIBLE: str(number), "CUDA_DEVICE_ORDER": "PCI_BUS_ID"}  # the order of nvidia-smi
    # A cluster's scheduler has granted these, and the others are other people's.
    granted = os.environ[VISIBLE].split(",")
    return {VISIBLE: granted[number] if number < len(granted) else "-1"}


def _set_before_keras(variables: dict[str, str]) -> None:
    if "keras" in sys.modules and variables[VISIBLE] != os.environ.get(VISIBLE):
        raise PlantModelsError("Keras has already started. Restart Python, and call use_device before anything else.")
    os.environ.update(variables)
