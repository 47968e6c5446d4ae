"""A model as the registry holds it: a builder, its recipes, and what the rest of the code may know about it."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import keras
import numpy as np

from plant_models.settings import SETTINGS, Settings
from plant_models.spec import ModelSpec, Pretrained

# The settings that differ from the defaults of `Settings` and of the builder.
Recipe = Mapping[str, Any]
Weights = dict[str, list[np.ndarray]]  # by layer

# What our own recipes share.
TUNED: dict[str, Any] = {
    "schedule": "cosine", "weight_decay": 0.05, "label_smoothing": 0.05, "clip_norm": 1.0, "momentum": 0.9,
    "monitor": "val_loss", "min_steps": 20, "class_weight": "partial",
}  # fmt: skip


@dataclass(frozen=True)
class Backbone:
    """Published weights, and the function that puts them into a network from a safetensors file or from the hub."""

    source: Callable[[Settings], Pretrained]
    load: Callable[[keras.Model, Pretrained, str], None]
    holds: Callable[[str], bool]  # whether the layer of this name starts from them


@dataclass(frozen=True, kw_only=True)
class Architecture:
    """
    Args:
        build: From `class_count` to a network that gives logits. Its other arguments are settings or `class_names`.
        describe: The spec of a network that `build` made.
        reparameterise: From a trained network to the one to keep, which computes the same.
        restore: The reverse, for training on: from the kept model's weights, the network to train and a few
            pictures, to the weights of each of that network's layers that has any.
        adjust: Fills in the settings that follow from others.
        auxiliary_layer: From `auxiliary_classes` on, its feature map feeds a second classifier in training.
        small_set: What changes in a recipe where all the photos are cross-validated.
    """

    build: Callable[..., keras.Model]
    describe: Callable[[keras.Model, Settings], ModelSpec]
    recipes: Mapping[str, Recipe]
    backbone: Backbone | None = None
    reparameterise: Callable[[keras.Model, Settings], keras.Model] | None = None
    restore: Callable[[Weights, keras.Model, Any], list[list[np.ndarray]]] | None = None
    adjust: Callable[[Settings], dict[str, Any]] = field(default=lambda settings: {})
    small_set: Recipe = field(default_factory=dict)
    auxiliary_layer: str | None = None
    smallest_image: int = 32
    name: str = ""
    builder_digest: str | None = None

    @property
    def arguments(self) -> dict[str, Any]:
        """The settings that `build` takes, with its default for each or None."""
        parameters = inspect.signature(self.build).parameters.values()
        return {
            each.name: None if each.default is each.empty else each.default
            for each in parameters
            if each.name in SETTINGS
        }

    def network(self, settings: Settings, class_count: int, class_names: Sequence[str] = ()) -> keras.Model:
        chosen = {name: getattr(settings, name) for name in self.arguments}
        if "class_names" in inspect.signature(self.build).parameters:
            chosen["class_names"] = class_names
        return self.build(class_count, **{name: value for name, value in chosen.items() if value is not None})
