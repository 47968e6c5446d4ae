"""The optimizers, with a recipe's schedule, decay and clipping."""

from collections.abc import Sequence
from typing import Any

import keras

from plant_models.settings import Settings
from plant_models.training.muon import KernelMuon

_CLASSES = {
    "sgd": keras.optimizers.SGD,
    "rmsprop": keras.optimizers.RMSprop,
    "adamax": keras.optimizers.Adamax,
    "adam": keras.optimizers.Adam,
    "nadam": keras.optimizers.Nadam,
    "muon": KernelMuon,
}
_WARM_UP_SHARE = 0.08


def make_optimizer(
    settings: Settings, rate: float, steps: int, pretrained: Sequence[keras.Variable]
) -> keras.Optimizer:
    """An optimizer for `steps` steps that peaks at `rate`. `pretrained` variables get their share of it."""
    optimizer = _optimizer(settings, rate, steps)
    if not pretrained or settings.backbone_lr_multiplier == 1:
        return optimizer
    gentle = _optimizer(settings, rate * settings.backbone_lr_multiplier, steps)
    paths = {variable.path for variable in pretrained}
    return keras.optimizers.MultiOptimizer(lambda variable: gentle if variable.path in paths else optimizer)


def _optimizer(settings: Settings, rate: float, steps: int) -> keras.Optimizer:
    schedule: Any = rate
    if settings.schedule == "cosine":
        warm_up = int(_WARM_UP_SHARE * steps)
        schedule = keras.optimizers.schedules.CosineDecay(
            rate / 100 if warm_up else rate, steps - warm_up, warmup_target=rate, warmup_steps=warm_up
        )
    optimizer = _CLASSES[settings.optimizer](
        learning_rate=schedule,
        weight_decay=settings.weight_decay or None,
        global_clipnorm=settings.clip_norm,
        gradient_accumulation_steps=settings.accumulation if settings.accumulation > 1 else None,
        **({"momentum": settings.momentum} if settings.optimizer == "sgd" else {}),
    )
    optimizer.exclude_from_weight_decay(var_names=["bias", "gamma", "beta", "embeddings"])
    return optimizer
