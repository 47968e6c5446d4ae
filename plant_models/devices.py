"""The machine and the libraries that a run was made with."""

import os
import platform
import shutil
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from plant_models.inputs import IMAGE

_LIBRARIES = (
    "plant-models", "keras", "tensorflow", "jax", "numpy", "pillow", "scikit-learn", "scikit-image", "spektral",
)  # fmt: skip
# The variable that lists the GPUs that a process may use, and its values for none.
VISIBLE, HIDDEN = "CUDA_VISIBLE_DEVICES", ("", "-1")
# Enough to keep a GPU busy, and no more than a batch of the `full` recipe, so it fits wherever training did.
_GPU_PIXELS = 32 * 224**2


@dataclass(frozen=True)
class Device:
    backend: str
    name: str
    gpus: int
    cores: int
    bfloat16: bool  # whether the hardware multiplies in bfloat16

    def pictures_at_once(self, side: int) -> int:
        """How many go through a network together when it only predicts."""
        return max(min(_GPU_PIXELS // side**2, 256) if self.gpus else 0, IMAGE.inference_size)


def unused_gpu(device: Device) -> str:
    """Why this machine's NVIDIA GPU cannot be used, or "" if it can, if it was hidden, or if there is none."""
    program = shutil.which("nvidia-smi")
    if device.gpus or not program or os.environ.get(VISIBLE) in HIDDEN:
        return ""
    listing = subprocess.run([program, "-L"], capture_output=True, text=True)
    said = (listing.stdout + listing.stderr).strip().partition("\n")[0]
    if listing.returncode:
        return f"nvidia-smi finds no working GPU: {said}"
    installed = " ".join(package.name or "" for package in metadata.distributions())
    if sys.platform == "win32":
        cause = "neither TensorFlow nor JAX uses a GPU on Windows itself. Run this under WSL 2"
    elif device.backend == "jax":
        cause = (
            'JAX lacks a CUDA plug-in that suits the driver. Run pip install ".[jax-cuda]" in the plant-models folder, '
            'or ".[jax-cuda12]" with a driver older than 580'
        )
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


def choose_cpu_kernels(convolutional: bool = True) -> None:
    """Before TensorFlow starts. The first choice holds.

    With AVX2 alone, oneDNN runs a transformer a quarter faster, but convolves a batch of one photo hundreds of times
    slower: TensorFlow then asks for a layout of the kernel that only oneDNN's reference code takes.
    """
    flags = cpu_facts().get("flags", "").split()
    if "avx2" in flags and "avx512f" not in flags:
        os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0" if convolutional else "1")


def cpu_facts() -> dict[str, str]:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    return {name.strip(): value.strip() for name, _, value in (line.partition(":") for line in lines)}
