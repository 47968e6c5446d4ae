"""Building, finishing and loading any model of the registry."""

import zipfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import keras
from keras import ops

from plant_models.architectures.pretrained import load_pretrained
from plant_models.architectures.registry import EMBEDDING_LAYER, architecture_of, load
from plant_models.backend import require_tensorflow
from plant_models.errors import PlantModelsError
from plant_models.settings import Settings


def build_network(settings: Settings, class_count: int) -> keras.Model:
    """The network to train, seeded, in the run's precision and with its pretrained weights."""
    architecture = architecture_of(settings.model)
    keras.utils.set_random_seed(settings.seed)
    with _precision(settings.precision):
        network = _builder(settings)(settings, class_count)
    if modules := pretrained_modules(settings):
        pretrained = architecture.pretrained
        assert pretrained
        load_pretrained(network, pretrained.repository, pretrained.revision, modules, settings.weights)
    return network


def pretrained_modules(settings: Settings) -> Mapping[str, str]:
    """The layers that start from pretrained weights, with timm's name for each."""
    pretrained = architecture_of(settings.model).pretrained
    return load(pretrained.modules) if pretrained and settings.weights != "random" else {}


def finish_network(trained: keras.Model, settings: Settings) -> keras.Model:
    """The float32 model to keep, whatever form and precision it was trained in."""
    finisher = architecture_of(settings.model).finisher
    with _precision("float32"):
        model = _builder(settings)(settings, trained.output.shape[-1])
        model.set_weights(trained.get_weights())
        return load(finisher)(model, settings) if finisher else model


def load_network(file: Path, settings: Settings) -> keras.Model:
    _builder(settings)  # importing it registers its layers
    try:
        return keras.saving.load_model(file, compile=False, safe_mode=True)
    except (ValueError, TypeError, KeyError, OSError, zipfile.BadZipFile) as error:
        raise PlantModelsError(f"{file} cannot be loaded ({str(error)[:200]}). Restore it, or train again.") from None


def with_features(model: keras.Model, settings: Settings) -> keras.Model:
    """`model` with three outputs: its `logits`, its `embedding`, and the `features` that `unsure` rests on."""
    features = familiar_features(settings, lambda name: model.get_layer(name).output)
    embedding = model.get_layer(EMBEDDING_LAYER).output
    return keras.Model(model.input, {"logits": model.output, "embedding": embedding, "features": features})


def familiar_features(settings: Settings, output_of: Callable[[str], Any]) -> Any:
    """The means of the model's `familiar_layers` over their cells or real nodes, side by side."""

    def pooled(x: Any) -> Any:
        if len(x.shape) == 3:
            present = output_of("present")
            return ops.sum(x * ops.expand_dims(present, -1), axis=1) / ops.sum(present, axis=1, keepdims=True)
        return ops.mean(x, axis=(1, 2)) if len(x.shape) == 4 else x

    return ops.concatenate([pooled(output_of(name)) for name in architecture_of(settings.model).familiar_layers], -1)


def inputs_for(model: keras.Model, batch: Mapping[str, Any]) -> Any:
    """The arrays of a batch that `model` takes, as it takes them."""
    return keras.tree.map_structure(lambda tensor: batch[tensor.name], model.input)


def _builder(settings: Settings) -> Any:
    architecture = architecture_of(settings.model)
    if architecture.inputs == "graph":
        require_tensorflow("A graph model")
    return load(architecture.builder)


@contextmanager
def _precision(policy: str) -> Iterator[None]:
    before = keras.config.dtype_policy()
    keras.config.set_dtype_policy(policy)
    try:
        yield
    finally:
        keras.config.set_dtype_policy(before)
