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
from plant_models.training.stages import stages_of

_SECONDS_TO_START = 6.0
_SECONDS_A_STEP = 0.01


def estimate_seconds(settings: Settings, photos: int) -> float:
    flops = _flops(
        replace(settings, seed=0, fold=0, optimizer="adam", learning_rate=0, weight_decay=0, weights="random")
    )
    total = sum(flops.values())
    work: float = photos * total  # scoring
    for stage in stages_of(settings):
        frozen = sum(list(flops.values())[: list(flops).index(stage.frozen_through) + 1]) if stage.frozen_through else 0
        training = photos * frozen + 3 * (total - frozen) * SHARES["train"] * photos * len(stage.epochs)
        work += training / (1 if settings.precision == "float32" else 2)
    steps = settings.epochs * SHARES["train"] * photos / settings.step_size
    return _SECONDS_TO_START + _SECONDS_A_STEP * steps + work / _flops_a_second()


@cache
def _flops(settings: Settings) -> dict[str, int]:
    return layer_flops(build_network(settings, 2), settings.preparation)


@cache
def _flops_a_second() -> float:
    x = np.ones((8, 56, 56, 128), np.float32)
    convolve = compiled(lambda x: keras.ops.sum(keras.ops.conv(x, keras.ops.ones((3, 3, 128, 128)), padding="same")))
    # A network also pools, normalises and moves data.
    return 0.7 * 2 * x.size * 9 * 128 / min(timeit.repeat(lambda: convolve(x), repeat=3, number=1))
