"""A stretch of epochs with one set of trainable layers, and the frozen features that it may start from."""

import hashlib
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np

from plant_models.architectures.networks import inputs_for
from plant_models.backend import compiled
from plant_models.console import log, progress
from plant_models.data.batches import gather, in_order, shapes_of
from plant_models.data.cache import ArrayCache, Arrays, cache_folder
from plant_models.errors import PlantModelsError, some
from plant_models.inputs import GRAPH
from plant_models.parallel import chunks
from plant_models.settings import Settings
from plant_models.training.augmentation import DRAWS, Augment

MAX_FEATURE_BYTES = 8 * 10**9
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


def stages_of(settings: Settings) -> list[Stage]:
    frozen = settings.epochs - settings.unfrozen_epochs
    stages = [
        Stage(range(frozen), settings.learning_rate, settings.frozen_through),
        Stage(range(frozen, settings.epochs), settings.learning_rate * _UNFROZEN_RATE, None),
    ]
    return [stage for stage in stages if stage.epochs]


def caches_features(settings: Settings, stage: Stage) -> bool:
    # Light and colour can be changed only in pixels; flips and crops work on features too.
    return stage.frozen_through is not None and settings.augmentation != "strong"


def make_training_model(
    network: keras.Model, stage: Stage, settings: Settings, store: ArrayCache, digests: list[str], patch_pixels: int = 1
) -> TrainingModel:
    if stage.frozen_through != settings.frozen_through:
        # Layer by layer: setting it on the network does not undo the freezing of its stem.
        for layer in network.layers:
            layer.trainable = True
    stem, head = _cut(network, stage.frozen_through)
    frozen = stem.variables if stem is not None and not settings.unfrozen_epochs else []
    augment_pixels = not caches_features(settings, stage)
    if stem is not None and not augment_pixels and (features := _cached_features(stem, settings, store, digests)):
        store, stem = features, None
    inputs = _placeholders(gather(store, digests[:1]))

    def forward(batch: dict[str, Any], augment: Callable[[Any], Any] = lambda x: x, **mode: bool) -> Any:
        if settings.preprocessing.kind is GRAPH:
            return head(inputs_for(head, batch))
        x = batch["features"] if "features" in batch else batch["image"]
        x = augment(x) if augment_pixels else x
        x = x if stem is None else stem(x)
        return head(x if augment_pixels else augment(x), **mode)

    if settings.augmentation in ("none", "edges"):
        model = keras.Model(inputs, forward(inputs))
    else:
        draws = keras.Input((DRAWS,), name="draws")
        # A patch's side, in pixels or in cells of the frozen features.
        patch = patch_pixels if augment_pixels else settings.patch_size or 1
        layer = Augment(settings.augmentation, patch, keep_size=network.input.shape[1] is not None)
        model = keras.Model(inputs | {"draws": draws}, forward(inputs, lambda x: layer(x, draws)))
    # Left to their default, augmentation layers in a user's network would act on validation photos too.
    return TrainingModel(store, model, compiled(lambda batch: forward(batch, training=False), network), frozen)


def _cut(network: keras.Model, frozen_through: str | None) -> tuple[keras.Model | None, keras.Model]:
    """The frozen stem, if any, and the trainable rest. Both share the network's layers."""
    if frozen_through is None:
        return None, network
    try:
        boundary = network.get_layer(frozen_through).output
        stem, head = (
            keras.Model(network.input, boundary, name="stem"),
            keras.Model(boundary, network.output, name="head"),
        )
    except ValueError:
        names = [layer.name for layer in network.layers]
        raise PlantModelsError(
            f"frozen_through must be a layer that everything passes through, and {frozen_through!r} is not. "
            f"The layers are {some(names, 300)}."
        ) from None
    stem.trainable = False
    return stem, head


def _placeholders(batch: Arrays) -> dict[str, Any]:
    return {
        name: keras.Input(shape[1:], dtype=batch[name].dtype.name, name=name)
        for name, shape in shapes_of(batch).items()
    }


def _cached_features(stem: keras.Model, settings: Settings, store: ArrayCache, digests: list[str]) -> ArrayCache | None:
    """The stem's output for every photo, or None where that would take too much disk."""
    weights = hashlib.sha256(b"".join(array.tobytes() for array in stem.get_weights())).hexdigest()
    features = ArrayCache(
        "features", store.folder.name, [layer.name for layer in stem.layers], weights, settings.precision
    )
    photos = list(dict.fromkeys(digests))
    missing = [digest for digest in photos if digest not in features]
    size = settings.image_size
    each = 2 * np.prod(stem.compute_output_shape((1, size, size, 3)))
    if len(photos) * each > MAX_FEATURE_BYTES or len(missing) * each > shutil.disk_usage(cache_folder()).free / 2:
        log.info(f"The frozen layers' features would take {len(photos) * each / 1e9:.1f} GB, so they are not cached.")
        return None
    compute = compiled(lambda images: keras.ops.cast(stem(images), "float16"), stem)
    with progress("Frozen features", len(missing)) as advance:
        step = min(settings.micro_batch_size, 8)
        for chunk, batch in zip(chunks(missing, step), in_order(store, missing, step), strict=True):
            for digest, values in zip(chunk, compute(batch["image"]), strict=True):
                features[digest] = {"features": values}
            advance(len(chunk))
    return features
