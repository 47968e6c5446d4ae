"""A stretch of epochs with one set of trainable layers, and the frozen features that it may start from."""

import hashlib
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np

from plant_models.architectures.networks import inputs_for
from plant_models.architectures.registry import architecture_of
from plant_models.backend import compiled
from plant_models.console import log, progress
from plant_models.data.batches import gather, in_order, shapes_of
from plant_models.data.cache import Arrays, Store, cache_folder
from plant_models.parallel import chunks
from plant_models.settings import Settings
from plant_models.training.augmentation import DRAWS, Augment

MAX_FEATURE_BYTES = 8 * 10**9
# Low, because a fresh optimizer takes full steps at once, in layers that everything else rests on.
_THAWED_RATE = 0.04


@dataclass(frozen=True)
class Stage:
    epochs: range
    rate: float
    frozen_through: str | None


@dataclass(frozen=True)
class Trainee:
    """What a stage trains: `model` takes training batches from `store`, and `logits` scores plain ones."""

    store: Store
    model: keras.Model
    logits: Callable[[Arrays], np.ndarray]


def stages_of(settings: Settings) -> list[Stage]:
    thaw = settings.epochs - settings.thawed_epochs
    stages = [
        Stage(range(thaw), settings.learning_rate, settings.frozen_through),
        Stage(range(thaw, settings.epochs), settings.learning_rate * _THAWED_RATE, None),
    ]
    return [stage for stage in stages if stage.epochs]


def caches_features(settings: Settings, stage: Stage) -> bool:
    # Light and colour can be changed only in pixels; flips and crops work on features too.
    return stage.frozen_through is not None and settings.augmentation != "strong"


def make_trainee(network: keras.Model, stage: Stage, settings: Settings, store: Store, digests: list[str]) -> Trainee:
    stem, head = _cut(network, stage.frozen_through)
    augment_pixels = not caches_features(settings, stage)
    if stem is not None and not augment_pixels and (features := _cached_features(stem, settings, store, digests)):
        store, stem = features, None
    inputs = _placeholders(gather(store, digests[:1]))

    def forward(batch: dict[str, Any], augment: Callable[[Any], Any] = lambda x: x) -> Any:
        if "nodes" in batch:
            return head(inputs_for(head, batch))
        x = batch["features"] if "features" in batch else batch["image"]
        x = augment(x) if augment_pixels else x
        x = x if stem is None else stem(x)
        return head(x if augment_pixels else augment(x))

    if settings.augmentation in ("none", "edges"):
        model = keras.Model(inputs, forward(inputs))
    else:
        draws = keras.Input((DRAWS,), name="draws")
        cell = (architecture_of(settings.model).patch_stride or 1) if augment_pixels else 1
        layer = Augment(settings.augmentation, cell * (settings.patch_size or 1), network.input.shape[1] is not None)
        model = keras.Model(inputs | {"draws": draws}, forward(inputs, lambda x: layer(x, draws)))
    return Trainee(store, model, compiled(forward, network))


def _cut(network: keras.Model, frozen_through: str | None) -> tuple[keras.Model | None, keras.Model]:
    """The frozen stem, if any, and the trainable rest. Both share the network's layers."""
    # Layer by layer: setting it on the network does not undo the freezing of its stem.
    for layer in network.layers:
        layer.trainable = True
    if frozen_through is None:
        return None, network
    boundary = network.get_layer(frozen_through).output
    stem = keras.Model(network.input, boundary, name="stem")
    stem.trainable = False
    return stem, keras.Model(boundary, network.output, name="head")


def _placeholders(batch: Arrays) -> dict[str, Any]:
    return {
        name: keras.Input(shape[1:], dtype=batch[name].dtype.name, name=name)
        for name, shape in shapes_of(batch).items()
    }


def _cached_features(stem: keras.Model, settings: Settings, store: Store, digests: list[str]) -> Store | None:
    """The stem's output for every photo, or None where that would take too much disk."""
    weights = hashlib.sha256(b"".join(array.tobytes() for array in stem.get_weights())).hexdigest()
    features = Store("features", store.folder.name, [layer.name for layer in stem.layers], weights, settings.precision)
    photos = list(dict.fromkeys(digests))
    missing = [digest for digest in photos if digest not in features]
    size = settings.image_size
    each = 2 * np.prod(stem.compute_output_shape((1, size, size, 3)))
    if len(photos) * each > MAX_FEATURE_BYTES or len(missing) * each > shutil.disk_usage(cache_folder()).free / 2:
        log.info(f"The frozen layers' features would take {len(photos) * each / 1e9:.1f} GB, so they are not cached.")
        return None
    compute = compiled(lambda images: keras.ops.cast(stem(images), "float16"), stem)
    with progress("Frozen features", len(missing)) as advance:
        step = min(settings.step_size, 8)
        for some, batch in zip(chunks(missing, step), in_order(store, missing, step), strict=True):
            for digest, values in zip(some, compute(batch["image"]), strict=True):
                features[digest] = {"features": values}
            advance(len(some))
    return features
