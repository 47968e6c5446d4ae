"""A stretch of epochs with one set of trainable layers, and the frozen features that it may start from."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np

from plant_models.architectures.networks import inputs_for
from plant_models.backend import compiled
from plant_models.data.batches import gather, shapes_of
from plant_models.data.cache import ArrayCache, Arrays
from plant_models.inputs import GRAPH
from plant_models.settings import Settings
from plant_models.training.augmentation import DRAWS, Augment
from plant_models.training.auxiliary import with_auxiliary
from plant_models.training.frozen_features import cut, feature_cache, fill

# Low, because a fresh optimizer takes full steps at once, in layers that everything else rests on.
_UNFROZEN_RATE = 0.04


@dataclass(frozen=True)
class Stage:
    epochs: range
    rate: float
    frozen_through: str | None


@dataclass(frozen=True)
class TrainingModel:
    """What a stage trains: `model` takes training batches from `store`, and `logits` scores plain ones."""

    store: ArrayCache
    model: keras.Model
    logits: Callable[[Arrays], np.ndarray]
    frozen: list[keras.Variable]  # in every stage, so that a checkpoint need not hold them
    auxiliary: list[keras.Variable]  # of the second head, if `model` has one

    @property
    def scaffolding(self) -> list[keras.Variable]:
        """What the stage changes besides the network."""
        return [*self.model.optimizer.variables, *self.auxiliary]


def stages_of(settings: Settings) -> list[Stage]:
    frozen = settings.epochs - settings.unfrozen_epochs
    stages = [
        Stage(range(frozen), settings.learning_rate, settings.frozen_through),
        Stage(range(frozen, settings.epochs), settings.learning_rate * _UNFROZEN_RATE, None),
    ]
    return [stage for stage in stages if stage.epochs]


def caches_features(settings: Settings, stage: Stage) -> bool:
    # Light and colour can be changed only in pixels; flips and crops work on features too.
    return stage.frozen_through is not None and settings.augmentation not in ("strong", "field", "whole")


def make_training_model(
    network: keras.Model,
    stage: Stage,
    settings: Settings,
    store: ArrayCache,
    digests: list[str],
    patch_pixels: int = 1,
    auxiliary_layer: str | None = None,
) -> TrainingModel:
    if stage.frozen_through != settings.frozen_through:
        # Layer by layer: setting it on the network does not undo the freezing of its stem.
        for layer in cut(network, str(settings.frozen_through))[0].layers:
            layer.trainable = True
    stem, head = cut(network, stage.frozen_through) if stage.frozen_through else (None, network)
    if stem is not None:
        stem.trainable = False
    trained = head if auxiliary_layer is None else _with_second_head(network, head, auxiliary_layer, stage)
    frozen = stem.variables if stem is not None and not settings.unfrozen_epochs else []
    augment_pixels = not caches_features(settings, stage)
    if stem is not None and not augment_pixels:
        features = feature_cache(stem, store, settings.precision)
        if fill(features, stem, store, digests):
            store, stem = features, None
    inputs = _placeholders(gather(store, digests[:1]))

    def forward(head: keras.Model, batch: Arrays, augment: Callable[[Any], Any] = lambda x: x, **mode: bool) -> Any:
        if settings.preprocessing.kind is GRAPH:
            return head(inputs_for(head, batch))
        x = batch["features"] if "features" in batch else batch["image"]
        x = augment(x) if augment_pixels else x
        x = x if stem is None else stem(x)
        return head(x if augment_pixels else augment(x), **mode)

    if settings.augmentation in ("none", "edges", "field", "whole"):
        model = keras.Model(inputs, forward(trained, inputs))
    else:
        draws = keras.Input((DRAWS,), name="draws")
        # A patch's side, in pixels or in cells of the frozen features.
        patch = patch_pixels if augment_pixels else settings.patch_size or 1
        layer = Augment(settings.augmentation, patch, keep_size=network.input.shape[1] is not None)
        model = keras.Model(inputs | {"draws": draws}, forward(trained, inputs, lambda x: layer(x, draws)))
    # Left to their default, augmentation layers in a user's network would act on validation photos too.
    logits = compiled(lambda batch: forward(head, batch, training=False), network)
    own = set(map(id, network.variables))
    return TrainingModel(store, model, logits, frozen, [each for each in trained.weights if id(each) not in own])


def _with_second_head(network: keras.Model, head: keras.Model, layer: str, stage: Stage) -> keras.Model:
    """`head` itself where `layer` is frozen, or is not in this form of the network."""
    if not any(each.name == layer and each.trainable for each in head.layers):
        return head
    both = with_auxiliary(network, network.get_layer(layer))
    return cut(both, stage.frozen_through)[1] if stage.frozen_through else both


def _placeholders(batch: Arrays) -> dict[str, Any]:
    return {
        name: keras.Input(shape[1:], dtype=batch[name].dtype.name, name=name)
        for name, shape in shapes_of(batch).items()
    }
