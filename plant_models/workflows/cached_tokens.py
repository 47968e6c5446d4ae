"""Drawing evidence maps from a slow backbone's cached output, without running the backbone again."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from plant_models.backend import compiled, keras
from plant_models.data.dataset import prepared_store
from plant_models.data.stream import Photo
from plant_models.files import file_digest
from plant_models.runs import Run
from plant_models.training.frozen_features import cut, feature_cache


def on_cached_tokens(run: Run, model: Any) -> tuple[Any, Callable[[Photo], Photo]]:
    """The part of `model` after the spec's `cached_layer`, and a function that gives a photo that part's input."""
    stem, head = cut(model, str(run.spec.cached_layer))
    store, compute = prepared_store(run.preprocessing), compiled(stem)
    # Test photos are cached in float32, and the others in the precision of training.
    caches = [feature_cache(stem, store, precision) for precision in ("float32", run.settings.precision)]

    def with_tokens(photo: Photo) -> Photo:
        digest = file_digest(photo.path)
        cache = next((cache for cache in caches if digest in cache), None)
        tokens = cache.read(digest, "features") if cache else compute(photo.arrays["image"][None])[0]
        return replace(photo, arrays=photo.arrays | {"features": tokens.astype("float32")})

    features = keras.Input(head.input.shape[1:], name="features")
    return keras.Model(features, head(features)), with_tokens
