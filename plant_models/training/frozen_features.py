"""The outputs of a network's frozen layers, computed once for each photo and kept in the cache."""

import hashlib
import shutil
from collections.abc import Iterable
from itertools import batched

import keras
import numpy as np

from plant_models.backend import compiled, current_device
from plant_models.console import log, progress
from plant_models.data.batches import in_order
from plant_models.data.cache import ArrayCache, cache_folder
from plant_models.errors import PlantModelsError, some

MAX_FEATURE_BYTES = 40 * 10**9
# The digests of the weights seen so far, by the sums of their arrays.
_digests: dict[bytes, str] = {}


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
    return ArrayCache("features", store.folder.name, [layer.name for layer in stem.layers], _digest(stem), precision)


def _digest(stem: keras.Model) -> str:
    """Each fold asks twice. The sums tell that the weights are as they were, and need no copy of them on the host."""
    sums = np.array([keras.ops.sum(variable) for variable in stem.weights]).tobytes()
    if sums not in _digests:
        weights = hashlib.sha256()
        for variable in stem.weights:
            weights.update(variable.numpy().tobytes())
        _digests[sums] = weights.hexdigest()
    return _digests[sums]


def fill(features: ArrayCache, stem: keras.Model, store: ArrayCache, digests: Iterable[str]) -> bool:
    """Computes what the cache lacks, unless that would take too much disk."""
    photos = list(dict.fromkeys(digests))
    missing = [digest for digest in photos if digest not in features]
    shape = store[photos[0]]["image"].shape
    each, at_once = 2 * np.prod(stem.compute_output_shape((1, *shape))), current_device().pictures_at_once(shape[0])
    if len(photos) * each > MAX_FEATURE_BYTES or len(missing) * each > shutil.disk_usage(cache_folder()).free / 2:
        log.info(f"The frozen layers' features would take {len(photos) * each / 1e9:.1f} GB, so they are not cached.")
        return False
    compute = compiled(lambda images: keras.ops.cast(stem(images), "float16"), stem)
    with progress("Frozen features", len(missing)) as advance:
        for chunk, batch in zip(batched(missing, at_once), in_order(store, missing, at_once), strict=True):
            for digest, values in zip(chunk, compute(batch["image"]), strict=True):
                features[digest] = {"features": values}
            advance(len(chunk))
    return True
