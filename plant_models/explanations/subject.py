"""What every explanation method is given: a `Case`, which is a batch of photos put to a `Subject`."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

import cv2
import keras
import numpy as np
from keras import ops

from plant_models.architectures import graph_walk
from plant_models.architectures.networks import familiar_features, inputs_for
from plant_models.architectures.registry import architecture_of
from plant_models.backend import compiled
from plant_models.data.batches import collate
from plant_models.data.cache import Arrays
from plant_models.data.preparation import from_pixels
from plant_models.errors import PlantModelsError, some
from plant_models.explanations import attention, gradcam
from plant_models.parallel import chunks, parallel_map
from plant_models.settings import Settings

T = TypeVar("T")


class Subject:
    """A model under explanation. It keeps compiled functions, so that only the first batch pays for them."""

    def __init__(
        self, model: keras.Model, settings: Settings, layer: str | None = None, seed: int = 0, features: bool = False
    ) -> None:
        self.model, self.settings, self.seed = model, settings, seed
        self.features = features  # whether a trace holds those that `unsure` rests on
        self.architecture = architecture_of(settings.model)
        self.layer = self._spatial_layer(layer or self.architecture.heatmap_layer)
        self._kept: dict[object, Any] = {}

    def kept(self, key: object, make: Callable[[], T]) -> T:
        if key not in self._kept:
            self._kept[key] = make()
        return self._kept[key]

    def logits_of(self, pictures: Iterable[np.ndarray]) -> np.ndarray:
        """The logits for altered copies of prepared pixels."""
        run = self.kept("logits", lambda: compiled(self.model))
        prepared = parallel_map(lambda pixels: from_pixels(pixels, self.settings.preparation), pictures)
        batches = map(collate, chunks(prepared, 2 * self.settings.inference_size))
        return np.concatenate([run(inputs_for(self.model, batch)) for batch in batches])

    def trace(self, inputs: Any, wanted: Any) -> dict[str, Any]:
        """One pass that serves Grad-CAM, Grad-CAM++ and attention. A `wanted` of -1 stands for the predicted class."""
        values = graph_walk.forward(self.model, inputs)
        logits = values[id(self.model.output)]
        targets = ops.where(wanted < 0, ops.cast(ops.argmax(logits, axis=-1), "int32"), wanted)
        chosen = ops.one_hot(targets, logits.shape[-1])
        activations = values[id(self.layer.output)]
        # From logits: through a confident softmax the gradient is all zeros.
        gradients = ops.grad(lambda x: graph_walk.output_with(self.model, values, self.layer, x) * chosen)(activations)
        present = [values[id(tensor)] for tensor in self.model.inputs if tensor.name == "present"]
        nodes = ops.sum(present[0], axis=1, keepdims=True) if present else None
        layers = map(self.model.get_layer, self.architecture.attention_layers)
        traced = {
            "logits": logits,
            "targets": targets,
            **gradcam.class_activations(activations, gradients, nodes),
            "attention": attention.read(self.architecture.attention_kind, layers, values),
        }
        if self.features:
            of = self.model.get_layer
            traced["features"] = familiar_features(self.settings, lambda name: values[id(of(name).output)])
        return traced

    def _spatial_layer(self, name: str) -> keras.Layer:
        graph = self.architecture.inputs == "graph"
        spatial = [
            layer.name
            for layer in graph_walk.computing_layers(self.model)
            if len(shape := layer.output.shape) > 2 and shape[-1] and (graph or shape[1] > 1)
        ]
        if name not in spatial:
            raise PlantModelsError(
                f"{self.settings.model} has no layer {name!r} with a map. Choose from {some(spatial, 200)}."
            )
        return self.model.get_layer(name)


@dataclass
class Case:
    """Prepared photos, and the class to explain for each: the predicted one unless `wanted` gives another."""

    subject: Subject
    batch: Arrays
    wanted: np.ndarray | None = None
    methods: tuple[str, ...] = ()  # all that will be asked for, so that methods can share work
    shared: dict[str, Any] = field(default_factory=dict)

    @property
    def pixels(self) -> np.ndarray:
        return self.batch["image"]

    @property
    def inputs(self) -> Any:
        return inputs_for(self.subject.model, self.batch)

    @cached_property
    def trace(self) -> dict[str, Any]:
        wanted = np.full(len(self.pixels), -1) if self.wanted is None else self.wanted
        return self.subject.kept("trace", lambda: compiled(self.subject.trace, self.subject.model))(
            self.inputs, wanted.astype(np.int32)
        )

    @property
    def targets(self) -> np.ndarray:
        return self.trace["targets"]

    def rng(self) -> np.random.Generator:
        """A fresh generator for each photo, so that its map does not depend on the others in its batch."""
        return np.random.default_rng(self.subject.seed)

    def on_pixels(self, values: np.ndarray) -> np.ndarray:
        """A value for each node, token or cell, spread over the pixels that it stands for."""
        count, size = self.pixels.shape[:2]
        if "regions" in self.batch:
            return values[np.arange(count)[:, None, None], self.batch["regions"]].astype(np.float32)
        side = round(values[0].size ** 0.5)
        covered = size
        if (stride := self.subject.architecture.patch_stride) and (patch := self.subject.settings.patch_size):
            # Patches leave out a strip at the right and the bottom.
            covered = side * stride * patch if side == size // stride // patch else size
        grids = values.reshape(count, side, side).astype(np.float32)
        maps = np.stack([cv2.resize(grid, (covered, covered), interpolation=cv2.INTER_LINEAR) for grid in grids])
        return np.pad(maps, ((0, 0), (0, size - covered), (0, size - covered)))
