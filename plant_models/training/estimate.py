"""A rough time for runs that have not started, from their arithmetic and this device's speed at it."""

import timeit
from collections.abc import Sequence
from functools import cache

import keras
import numpy as np

from plant_models.architectures.architecture import Architecture
from plant_models.architectures.cost import layer_flops
from plant_models.backend import compiled
from plant_models.data.splits import SHARES
from plant_models.settings import Settings
from plant_models.training.augmentation import CROP_SHARE
from plant_models.training.stages import caches_features, stages_of

_SECONDS_TO_START = 6.0
_SECONDS_A_STEP = 0.01
# Writing a value and reading it again takes about as long as this much arithmetic. It rules the light networks.
_FLOPS_A_VALUE = 120


def estimate_seconds(architecture: Architecture, runs: Sequence[Settings], photos: int) -> float:
    counted: dict[str, dict[str, int]] = {}
    total = 0.0
    for settings in runs:
        shape = repr([getattr(settings, name) for name in architecture.arguments] + [settings.preprocessing])
        if shape not in counted:
            counted[shape] = layer_flops(architecture.network(settings, 2), settings.preprocessing, _FLOPS_A_VALUE)
        total += _seconds(settings, counted[shape], photos)
    return total


def _seconds(settings: Settings, flops: dict[str, int], photos: int) -> float:
    whole, trained = sum(flops.values()), round(SHARES["train"] * photos)
    views = min(settings.views, 2 * trained)
    photos += views
    trained = max(trained + views * settings.repeats_of_views(trained, views), settings.min_steps * settings.batch_size)
    work: float = photos * whole  # scoring
    area = CROP_SHARE**2 if settings.augmentation == "crops" else 1
    for stage in stages_of(settings):
        last = list(flops).index(stage.frozen_through) if stage.frozen_through in flops else -1
        frozen, cached = sum(list(flops.values())[: last + 1]), caches_features(settings, stage)
        # Three passes through what trains, and one through the rest.
        step = area * (3 * (whole - frozen) + (0 if cached else frozen))
        training = step * trained * len(stage.epochs) + (photos * frozen if cached else 0)
        work += training / (1 if settings.precision == "float32" else 2)
    steps = settings.epochs * trained / settings.micro_batch_size
    return _SECONDS_TO_START + _SECONDS_A_STEP * steps + work / _flops_a_second()


@cache
def _flops_a_second() -> float:
    x = np.ones((8, 56, 56, 128), np.float32)
    convolve = compiled(lambda x: keras.ops.sum(keras.ops.conv(x, keras.ops.ones((3, 3, 128, 128)), padding="same")))
    # A network also pools, normalises and moves data.
    return 0.7 * 2 * x.size * 9 * 128 / min(timeit.repeat(lambda: convolve(x), repeat=3, number=1))
