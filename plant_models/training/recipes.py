"""From a model, a user's options and a device to the settings of a run."""

import os
from collections.abc import Mapping
from dataclasses import fields, replace
from typing import Any

from plant_models.architectures.architecture import Architecture
from plant_models.devices import Device
from plant_models.errors import PlantModelsError
from plant_models.settings import SETTINGS, ModelSettings, Settings, option_name
from plant_models.tasks import Grade

# Our recipes state Adam's learning rate; each other optimizer gets this multiple of it.
RATE_FACTORS = {"sgd": 60.0, "rmsprop": 1.0, "adamax": 2.0, "adam": 1.0, "nadam": 1.0, "muon": 2.5}
# A crop shows another share of diseased leaf, and so another grade.
_FOR_WHOLE_LEAVES = {"crops": "flips", "strong": "whole", "field": "whole"}
# These apply only to a model whose builder or recipe names them.
_PARTICULAR = {each.name for each in fields(ModelSettings) if each.default is None} | {"segments", "node_features"}


def resolve(
    architecture: Architecture, options: Mapping[str, Any], device: Device, small_set: bool = False
) -> Settings:
    """`options` come from `parse_options`. What cannot work is refused here, before any photo is read."""
    chosen = {name: value for name, value in options.items() if name in SETTINGS}
    if chosen.get("recipe", "tuned") == "tuned":
        chosen["recipe"] = "full" if device.gpus else "quick"
    _require_choice(architecture, "recipe", chosen["recipe"], tuple(architecture.recipes))
    values = {name: value for name, value in architecture.arguments.items() if value is not None}
    values |= {**architecture.recipes[chosen["recipe"]], **(architecture.small_set if small_set else {})}
    for name in _PARTICULAR & chosen.keys():
        if chosen[name] is None:
            del chosen[name]
        elif name not in values and name not in architecture.arguments:
            raise PlantModelsError(f"{option_name(name)} does not apply to {architecture.name}. Leave it out.")
    if chosen["recipe"] != "paper":
        one_gpu = device.gpus > 0 and chosen.get("gpus", 1) == 1
        half = "mixed_bfloat16" if device.bfloat16 else "mixed_float16" if one_gpu else "float32"
        # XLA is slower than TensorFlow's own kernels on a CPU, and Keras cannot use it across replicas.
        values = {"precision": half, "xla": one_gpu, **values}
        # Decay is multiplied by the learning rate, so this keeps its effect the same.
        factor = RATE_FACTORS[chosen.get("optimizer", "adam")]
        values["learning_rate"] = round(values["learning_rate"] * factor, 10)
        values["weight_decay"] /= factor
        if chosen.get("task") == Grade.name and values.get("augmentation") in _FOR_WHOLE_LEAVES:
            values["augmentation"] = _FOR_WHOLE_LEAVES[values["augmentation"]]
    if chosen.get("weights") == "random":
        # A random layer has nothing worth keeping.
        values |= {"frozen_through": None, "unfrozen_epochs": 0}
    settings = Settings(model=architecture.name, builder_digest=architecture.builder_digest, **values | chosen)
    settings = replace(settings, **architecture.adjust(settings) | chosen)
    _check(settings, architecture)
    _check_gpus(settings, device)
    return replace(settings, unfrozen_epochs=min(settings.unfrozen_epochs, settings.epochs - 1))


def _check(settings: Settings, architecture: Architecture) -> None:
    kind, weights = settings.preprocessing.kind, settings.weights
    _require_choice(architecture, "augmentation", settings.augmentation, kind.augmentations)
    if not kind.fixed_shape:
        _require_choice(architecture, "precision", settings.precision, ("float32",))
    if settings.image_size < architecture.smallest_image:
        raise PlantModelsError(f"--image-size must be at least {architecture.smallest_image} for {architecture.name}.")
    if settings.auxiliary_classes and not architecture.auxiliary_layer:
        raise PlantModelsError(f"auxiliary_classes does not apply to {architecture.name}. Leave it out.")
    if settings.learning_rate == 0:
        raise PlantModelsError("--learning-rate must be above 0.")
    if settings.batch_size % settings.accumulation:
        raise PlantModelsError(
            f"A batch of {settings.batch_size} cannot be cut into {settings.accumulation} equal steps."
        )
    if settings.folds == 1 or settings.fold >= max(settings.folds, 1):
        raise PlantModelsError("folds must be at least 2, and fold must be below it.")
    if weights != "random" and not architecture.backbone:
        raise PlantModelsError(f"{architecture.name} has no pretrained layers of ours. Leave --weights out.")
    if weights not in ("random", "imagenet") and not os.path.isfile(weights):
        raise PlantModelsError(f"--weights takes imagenet, random or a safetensors file; {weights} is none.")


def _check_gpus(settings: Settings, device: Device) -> None:
    if settings.gpus == 1:
        return
    if device.backend != "tensorflow":
        problem = "needs the TensorFlow back end"
    elif settings.gpus > device.gpus:
        problem = f"is more than the {device.gpus} that can be used here"
    elif settings.precision == "mixed_float16":
        problem = "cannot train in float16, since Keras notices an overflow only on the first GPU"
    elif settings.accumulation > 1:
        problem = "cannot add up smaller steps, which this patch size or batch size needs"
    else:
        return
    raise PlantModelsError(f"--gpus {settings.gpus} {problem}. Leave --gpus out to train on one.")


def _require_choice(architecture: Architecture, name: str, value: str, allowed: tuple[str, ...]) -> None:
    if value not in allowed:
        raise PlantModelsError(
            f"{option_name(name)} cannot be {value!r} for {architecture.name}. Choose from {', '.join(allowed)}."
        )
