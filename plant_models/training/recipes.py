"""From a model, a user's options and a device to the settings of a run."""

import math
import os
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

from plant_models.architectures.registry import Architecture, architecture_of
from plant_models.backend import Device
from plant_models.errors import PlantModelsError
from plant_models.settings import OPTIMIZERS, PRECISIONS, DataOptions, Settings, TrainOptions

# Our recipes state Adam's learning rate; each other optimizer gets this multiple of it.
RATE_FACTORS = {"sgd": 60.0, "rmsprop": 1.0, "adamax": 2.0, "adam": 1.0, "nadam": 1.0}
_AUGMENTATIONS = {"image": ("none", "flips", "crops", "strong"), "graph": ("none", "edges")}
_LIMITS = {
    "epochs": (1, 100_000), "batch_size": (1, 4096), "image_size": (8, 1024), "patch_size": (1, 9),
    "segments": (1, 2000), "gpus": (1, 64), "seed": (0, 2**31 - 1), "split_seed": (0, 2**31 - 1),
}  # fmt: skip
# Pairs of tokens in one step. PlantXViT at patch size 1 then needs about 2.5 GB for attention.
_MAX_TOKEN_PAIRS = 40_000_000


def check_options(model: str, options: Mapping[str, Any]) -> None:
    """Refuses what cannot work, before any photo is read."""
    architecture = architecture_of(model)
    if unknown := sorted(options.keys() - TrainOptions.__optional_keys__):
        raise PlantModelsError(f"There is no setting {unknown[0]!r}.")
    recipe = architecture.recipes["quick"]
    _choice(options, "recipe", ("tuned", *architecture.recipes), model)
    _choice(options, "optimizer", OPTIMIZERS, model)
    _choice(options, "precision", ["float32"] if architecture.inputs == "graph" else PRECISIONS, model)
    _choice(options, "augmentation", _AUGMENTATIONS[architecture.inputs], model)
    for name in ("patch_size", "segments"):
        if name in options and name not in recipe:
            raise PlantModelsError(f"{_flag(name)} does not apply to {model}. Leave it out.")
    for name, (low, high) in _LIMITS.items():
        if name == "image_size":
            low = architecture.smallest_image
        if name in options and not (isinstance(options[name], int) and low <= options[name] <= high):
            raise PlantModelsError(f"{_flag(name)} must be a whole number from {low} to {high}, not {options[name]!r}.")
    if not 0 < options.get("learning_rate", 1) < math.inf:
        raise PlantModelsError("--learning-rate must be above 0.")
    if options.get("weights", "random") != "random" and not architecture.pretrained:
        raise PlantModelsError(f"{model} has no pretrained layers. Leave --weights out.")
    if options.get("weights", "random") not in ("random", "imagenet") and not os.path.isfile(options["weights"]):
        raise PlantModelsError(f"--weights takes imagenet, random or a safetensors file; {options['weights']} is none.")


def resolve(model: str, options: Mapping[str, Any], device: Device) -> Settings:
    architecture = architecture_of(model)
    chosen = {name: value for name, value in options.items() if name not in DataOptions.__optional_keys__}
    if chosen.get("recipe", "tuned") == "tuned":
        chosen["recipe"] = "full" if device.gpus else "quick"
    values: dict[str, Any] = dict(architecture.recipes[chosen["recipe"]])
    if chosen["recipe"] != "paper":
        one_gpu = device.gpus > 0 and chosen.get("gpus", 1) == 1
        half = "mixed_bfloat16" if device.bfloat16 else "mixed_float16" if one_gpu else "float32"
        # XLA is slower than TensorFlow's own kernels on a CPU, and Keras cannot use it across replicas.
        values = {"precision": half, "xla": one_gpu, **values}
        # Decay is multiplied by the learning rate, so this keeps its effect the same.
        factor = RATE_FACTORS[chosen.get("optimizer", "adam")]
        values["learning_rate"] = round(values["learning_rate"] * factor, 10)
        values["weight_decay"] /= factor
    settings = Settings(model=model, **(values | chosen))
    if settings.weights == "random":
        # A random layer has nothing worth keeping.
        settings = replace(settings, frozen_through=None, thawed_epochs=0)
    settings = replace(
        settings,
        thawed_epochs=min(settings.thawed_epochs, settings.epochs - 1),
        accumulation=_accumulation(settings, architecture),
    )
    _check_gpus(settings, device)
    return settings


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


def _accumulation(settings: Settings, architecture: Architecture) -> int:
    if not (settings.patch_size and architecture.patch_stride):
        return 1
    tokens = (settings.image_size // architecture.patch_stride // settings.patch_size) ** 2
    if tokens == 0:
        raise PlantModelsError(
            f"No patch of size {settings.patch_size} fits in a photo of {settings.image_size} pixels. "
            "Raise --image-size or lower --patch-size."
        )
    batch = settings.batch_size
    fitting = (
        steps for steps in range(1, batch) if batch % steps == 0 and tokens**2 * batch <= _MAX_TOKEN_PAIRS * steps
    )
    return next(fitting, batch)


def _choice(options: Mapping[str, Any], name: str, allowed: Collection[str], model: str) -> None:
    if name in options and options[name] not in allowed:
        raise PlantModelsError(
            f"{_flag(name)} cannot be {options[name]!r} for {model}. Choose from {', '.join(allowed)}."
        )


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")
