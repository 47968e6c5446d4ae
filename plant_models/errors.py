"""The errors that a user can mend. The command line prints them without a traceback."""

from collections.abc import Iterable
from importlib.util import find_spec

_EXTRAS = {
    "ai_edge_litert": "litert", "tf2onnx": "onnx", "onnxruntime": "onnx", "ray": "ray",
    "kagglehub": "kaggle", "jax": "jax", "tensorboard": "tensorboard",
}  # fmt: skip


class PlantModelsError(Exception):
    """Something is wrong with the input or the set-up; the message names it and the remedy."""


class UnreadablePhoto(PlantModelsError):
    """A file that cannot be turned into a picture."""


class NoLabelTable(PlantModelsError):
    """An option picks a column, but the photos are labelled by their folders."""


class WeightsUnavailable(PlantModelsError):
    """The pretrained weights could not be fetched."""


def missing_package(name: str) -> PlantModelsError:
    remedy = "See Install in the README"
    if extra := _EXTRAS.get(name.partition(".")[0]):
        remedy = f'Run pip install ".[{extra}]" in the plant-models folder'
    return PlantModelsError(f"This needs the package {name}, which is not installed. {remedy}.")


def require_packages(names: Iterable[str]) -> None:
    for name in names:
        if not find_spec(name):
            raise missing_package(name)


def some(items: Iterable[object], most: int = 5) -> str:
    """A short list of examples for a message."""
    names = [str(item) for item in items]
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest
