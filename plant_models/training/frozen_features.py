"""The outputs of a network's frozen layers, computed once for each photo and kept in the cache."""

import hashlib
import shutil
from collections.abc import Iterable

import keras
import numpy as np

from plant_models.backend import compiled
from plant_models.console import log, progress
from plant_models.data.batches import in_order
from plant_models.data.cache import ArrayCache, cache_folder
from plant_models.errors import PlantModelsError, some
from plant_models.parallel import chunks

MAX_FEATURE_BYTES = 40 * 10**9
_AT_ONCE = 4


def cut(network: keras.Model, layer: str) -> tuple[keras.Model, keras.Model]:
    """The stem up to and with `layer`, and the rest. Both share the network's layers."""
    try:
        boundary = network.get_layer(layer).output
        return keras.Model(network.input, boundary, name="stem"), keras.Model(boundary, network.output, name="head")
    except ValueError:
        raise PlantModelsError(
            f"frozen_through must be a layer that everything passes through, and {layer!r} is not. "
            f"The layers are {some((each.name for each in network.layers), 300)}."
        ) from None


def feature_cache(stem: keras.Model, store: ArrayCache, precision: str) -> ArrayCache:
    weights = hashlib.sha256()
    for variable in stem.weights:
        weights.update(variable.numpy().tobytes())
    return ArrayCache(
        "features", store.folder.name, [layer.name for layer in stem.layers], weights.hexdigest(), precision
    )


def fill(features: ArrayCache, stem: keras.Model, store: ArrayCache, digests: Iterable[str]) -> bool:
    """Computes what the cache lacks, unless that would take too much disk."""
    photos = list(dict.fromkeys(digests))
    missing = [digest for digest in photos if digest not in features]
    each = 2 * np.prod(stem.compute_output_shape((1, *store[photos[0]]["image"].shape)))
    if len(photos) * each > MAX_FEATURE_BYTES or len(missing) * each > shutil.disk_usage(cache_folder()).free / 2:
        log.info(f"The frozen layers' features would take {len(photos) * each / 1e9:.1f} GB, so they are not cached.")
        return False
    compute = compiled(lambda images: keras.ops.cast(stem(images), "float16"), stem)
    with progress("Frozen features", len(missing)) as advance:
        for chunk, batch in zip(chunks(missing, _AT_ONCE), in_order(store, missing, _AT_ONCE), strict=True):
            for digest, values in zip(chunk, compute(batch["image"]), strict=True):
                features[digest] = {"features": values}
            advance(len(chunk))
    return True
