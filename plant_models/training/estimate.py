"""A rough time for runs that have not started, from their arithmetic and this device's speed at it."""

import timeit
from dataclasses import replace
from functools import cache

import keras
import numpy as np

from plant_models.architectures.cost import layer_flops
from plant_models.architectures.networks import build_network
from plant_models.backend import compiled
from plant_models.data.splits import SHARES
from plant_models.settings import Settings
from plant_models.training.augmentation import CROP_SHARE
from plant_models.training.stages import Stage, caches_features, stages_of

_SECONDS_TO_START = 6.0
_SECONDS_A_STEP = 0.01
# Writing a value and reading it again takes about as long as this much arithmetic. It rules the light networks.
_FLOPS_A_VALUE = 120


def estimate_seconds(settings: Settings, photos: int) -> float:
    total = sum(_flops(settings, _FLOPS_A_VALUE).values())
    work: float = photos * total  # scoring
    for stage in stages_of(settings):
        training = step_flops(settings, stage, _FLOPS_A_VALUE) * SHARES["train"] * photos * len(stage.epochs)
        if caches_features(settings, stage):
            training += photos * _frozen_flops(settings, stage, _FLOPS_A_VALUE)
        work += training / (1 if settings.precision == "float32" else 2)
    steps = settings.epochs * SHARES["train"] * photos / settings.step_size
    return _SECONDS_TO_START + _SECONDS_A_STEP * steps + work / _flops_a_second()


def step_flops(settings: Settings, stage: Stage, a_value: int = 0) -> float:
    """The operations in training on one photo once: three passes through what trains, and one through the rest."""
    frozen = _frozen_flops(settings, stage, a_value)
    area = CROP_SHARE**2 if settings.augmentation == "crops" else 1
    trained = sum(_flops(settings, a_value).values()) - frozen
    return area * (3 * trained + (0 if caches_features(settings, stage) else frozen))


def _frozen_flops(settings: Settings, stage: Stage, a_value: int) -> int:
    flops = _flops(settings, a_value)
    return sum(list(flops.values())[: list(flops).index(stage.frozen_through) + 1]) if stage.frozen_through else 0


def _flops(settings: Settings, a_value: int) -> dict[str, int]:
    shape = replace(settings, seed=0, fold=0, optimizer="adam", learning_rate=0, weight_decay=0, weights="random")
    return _counted(shape, a_value)


@cache
def _counted(settings: Settings, a_value: int) -> dict[str, int]:
    return layer_flops(build_network(settings, 2), settings.preparation, a_value)


@cache
def _flops_a_second() -> float:
    x = np.ones((8, 56, 56, 128), np.float32)
    convolve = compiled(lambda x: keras.ops.sum(keras.ops.conv(x, keras.ops.ones((3, 3, 128, 128)), padding="same")))
    # A network also pools, normalises and moves data.
    return 0.7 * 2 * x.size * 9 * 128 / min(timeit.repeat(lambda: convolve(x), repeat=3, number=1))
