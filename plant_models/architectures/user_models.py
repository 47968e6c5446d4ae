"""A user's own network, from `FILE.py:FUNCTION` or a function. It needs no spec or recipe: both are worked out here."""

import hashlib
import importlib.util
import inspect
import sys
import sysconfig
from annotationlib import Format
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import fields
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from traceback import extract_tb
from types import ModuleType
from typing import Any

import keras
import numpy as np

from plant_models.architectures.architecture import TUNED, Architecture
from plant_models.architectures.graph_walk import LayerGraph
from plant_models.errors import PlantModelsError
from plant_models.registry import ModelLike
from plant_models.settings import ModelSettings, Settings
from plant_models.spec import ModelSpec

_RECIPE = TUNED | {"learning_rate": 1e-3, "batch_size": 16, "augmentation": "strong", "weights": "random"}
# The network brings its own weights and may not suit half precision or XLA.
_RECIPES = {"quick": _RECIPE | {"epochs": 15, "precision": "float32"}, "full": _RECIPE | {"epochs": 40, "xla": False}}
_SHAPE_SETTINGS = {each.name for each in fields(ModelSettings) if each.default is None}
_WIDEST_EMBEDDING = 4096
_FORM = "def build(class_count, image_size), which returns a Keras model from RGB in 0..255 to logits"


def user_architecture(model: ModelLike) -> Architecture:
    if isinstance(model, str):
        file, _, function = model.rpartition(":") if ".py:" in model else (model, "", "")
        module, code = _load(Path(file))
        build = getattr(module, function, None)
        if not callable(build):
            raise PlantModelsError(f"{file} has no function {function!r}. Give FILE.py:FUNCTION, for a {_FORM}.")
        name = f"{Path(file).name}:{function}"
    else:
        build, name, code = model, f"python:{getattr(model, '__name__', 'function')}", _source_of(model)
    return Architecture(
        name=name,
        builder_digest=hashlib.sha256(code).hexdigest()[:16],
        build=_checked(build, name),
        describe=describe,
        recipes=_RECIPES,
        smallest_image=8,
    )


def register_layers(*layers: type | str | Path) -> None:
    """Lets runs with layers of your own be opened. Give their classes, or the Python file that holds them."""
    for each in layers:
        if isinstance(each, type):
            _register([each])
        else:
            _load(Path(str(each).partition(".py:")[0].removesuffix(".py") + ".py"))


def describe(model: keras.Model, settings: Settings) -> ModelSpec:
    """Grad-CAM gets the last layer with a map, and the embedding is the last vector before the logits."""
    graph = LayerGraph(model)
    shapes = {name: step.output.shape for name, step in graph.named.items()}
    square = [name for name in graph.spatial_layers() if round((cells := _cells(shapes[name])) ** 0.5) ** 2 == cells]
    maps = [name for name in square if _cells(shapes[name]) > 1]
    *vectors, last = [name for name, shape in shapes.items() if len(shape) == 2] or [graph.model.inputs[0].name]
    narrow = [name for name in vectors if shapes[name][-1] <= _WIDEST_EMBEDDING]
    embedding = (narrow or maps or [last])[-1]
    return ModelSpec(
        heatmap_layer=maps[-1] if maps else None,
        embedding_layer=embedding,
        ood_layers=tuple(dict.fromkeys([*maps[len(maps) // 2 :][:1], embedding])),
        default_method="gradcam" if maps else "lime",
    )


def _cells(shape: tuple[int | None, ...]) -> int:
    return (shape[1] or 0) * ((shape[2] or 0) if len(shape) == 4 else 1)


def _source_of(function: Callable[..., Any]) -> bytes:
    """With the values that it closes over or was given, which change the network as much as its text does."""
    inner = getattr(function, "func", function)
    held = [cell.cell_contents for cell in getattr(inner, "__closure__", None) or ()]
    held += [*getattr(function, "args", ()), *getattr(function, "keywords", {}).items()]
    text = repr([value for value in held if isinstance(value, int | float | str | tuple)])
    with suppress(OSError, TypeError):
        text += inspect.getsource(inner)
    return text.encode()


def _load(file: Path) -> tuple[ModuleType, bytes]:
    """The file's module, with its layers registered, and its code."""
    if not file.is_file():
        raise PlantModelsError(f"{file} does not exist. Give --model as FILE.py:FUNCTION.")
    code = file.read_bytes()
    module = _imported(file.resolve(), code)
    _register(vars(module).values())
    return module, code


@cache
def _imported(file: Path, code: bytes) -> ModuleType:
    """`code` is part of the key, so that a notebook sees an edit."""
    spec = importlib.util.spec_from_file_location(f"plant_models_user_{file.stem}", file)
    assert spec
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    sys.path.insert(0, str(file.parent))  # as when Python runs it, so that it can import its neighbours
    try:
        with _their_error(f"{file} cannot be imported"):
            exec(compile(code, file, "exec"), vars(module))
    finally:
        sys.path.remove(str(file.parent))
    return module


def _register(objects: Iterable[Any]) -> None:
    for each in objects:
        is_layer = isinstance(each, type) and issubclass(each, keras.Layer)
        if (is_layer or inspect.isfunction(each)) and not each.__module__.startswith("keras."):
            keras.saving.get_custom_objects()[keras.saving.get_registered_name(each)] = each


def _checked(build: Callable[..., Any], name: str) -> Callable[..., keras.Model]:
    """`build`, with its input named `image`. What would fail after training fails here, before it."""

    def checked(class_count: int, image_size: int, **arguments: Any) -> keras.Model:
        with _their_error(f"{name} failed"):
            network = build(class_count, image_size, **arguments)
            if not isinstance(network, keras.Model):
                raise PlantModelsError(f"{name} returned {type(network).__name__}. Write a {_FORM}.")
            image = keras.Input((image_size, image_size, 3), name="image")
            model = keras.Model(image, network(image), name="user_model")
        if [tensor.shape for tensor in model.outputs] != [(None, class_count)]:
            raise PlantModelsError(f"{name} gives {model.output_shape}, not {class_count} logits. Write a {_FORM}.")
        with _their_error(f"{name} cannot be run"):
            if _gives_probabilities(model):
                raise PlantModelsError(f"{name} ends in a softmax. Remove it: the network must give logits.")
        if any(isinstance(layer, keras.layers.Lambda) for layer in model._flatten_layers()):
            raise PlantModelsError(
                f"{name} has a Lambda layer, which cannot be loaded safely. Write a subclass of keras.Layer, or use "
                "keras.ops on the tensor itself."
            )
        _register(type(layer) for layer in model._flatten_layers())
        with TemporaryDirectory() as scratch, _their_error(f"{name} cannot be saved and safely loaded again"):
            model.save(file := Path(scratch, "model.keras"))
            keras.saving.load_model(file, safe_mode=True)
        return model

    checked.__signature__ = _signature(build)  # type: ignore[attr-defined]
    return checked


def _signature(build: Callable[..., Any]) -> inspect.Signature:
    """The settings that `build` is given. Its other arguments, such as its own `weights`, keep their defaults."""
    # As strings, since an annotation may name what only a type checker imports.
    parameters = inspect.signature(build, annotation_format=Format.STRING).parameters
    shaping = [
        each.replace(kind=each.KEYWORD_ONLY)
        for each in list(parameters.values())[2:]
        if each.name in _SHAPE_SETTINGS and (each.default in (None, each.empty) or np.isscalar(each.default))
    ]
    return inspect.Signature([inspect.Parameter("image_size", inspect.Parameter.KEYWORD_ONLY), *shaping])


def _gives_probabilities(model: keras.Model) -> bool:
    """By its last layer or, since a subclassed model shows none, by its answer."""
    last = [step.layer for step in LayerGraph(model).steps if step.layer][-1]
    if "softmax" in f"{type(last).__name__} {getattr(last, 'activation', '')}".lower():
        return True
    answer = model(np.full((1, *model.input.shape[1:]), 128, np.float32), training=False)
    values = keras.ops.convert_to_numpy(keras.ops.cast(answer, "float32"))
    return bool(values.min() >= 0 and abs(values.sum() - 1) < 1e-5)


@contextmanager
def _their_error(what: str) -> Iterator[None]:
    """Turns any error in the user's code into a message that names its line."""
    try:
        yield
    except PlantModelsError:
        raise
    except Exception as error:
        libraries = (str(Path(__file__).parents[1]), sysconfig.get_path("stdlib"), sysconfig.get_path("purelib"))
        theirs = [frame for frame in extract_tb(error.__traceback__) if not frame.filename.startswith(libraries)]
        where = f", at line {theirs[-1].lineno} of {Path(theirs[-1].filename).name}" if theirs else ""
        raise PlantModelsError(f"{what}{where}: {type(error).__name__}: {str(error)[:600]}") from error
