"""What every explanation method is given: a `Case`, which is a batch of photos put to a `Subject`."""

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, TypeVar

import cv2
import keras
import numpy as np
from keras import ops

from plant_models.architectures import graph_walk
from plant_models.architectures.networks import familiar_features, inputs_for
from plant_models.architectures.registry import LRP_METHODS, architecture_of
from plant_models.backend import compiled
from plant_models.data.batches import collate
from plant_models.data.cache import Arrays
from plant_models.data.preparation import from_pixels
from plant_models.data.stream import Photo
from plant_models.errors import PlantModelsError, some
from plant_models.explanations import attention, gradcam, lrp
from plant_models.parallel import chunks, parallel_map
from plant_models.settings import Settings

T = TypeVar("T")
_TRACED = ("gradcam", "gradcam++", "attention", *LRP_METHODS)


class Subject:
    """A model under explanation. It keeps compiled functions, so that only the first batch pays for them."""

    def __init__(
        self,
        model: keras.Model,
        settings: Settings,
        layer: str | None = None,
        seed: int = 0,
        features: bool = False,
        network: Callable[[Arrays], Arrays] | None = None,
    ) -> None:
        self.model, self.settings, self.seed = model, settings, seed
        self.features = features  # whether a trace holds those that `unsure` rests on
        self.network = network  # a faster way to the same logits, while the weights stay as they are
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
        return np.concatenate(
            [self.network(batch)["logits"] if self.network else run(inputs_for(self.model, batch)) for batch in batches]
        )

    def trace(self, methods: Collection[str], inputs: Any, wanted: Any) -> dict[str, Any]:
        """One forward pass, and what `methods` need of it. A `wanted` of -1 stands for the predicted class."""
        composites = [name for name in methods if name in LRP_METHODS]
        values, linear = lrp.forward(self.model, inputs) if composites else (graph_walk.forward(self.model, inputs), {})
        logits = values[id(self.model.output)]
        targets = ops.where(wanted < 0, ops.cast(ops.argmax(logits, axis=-1), "int32"), wanted)
        traced = {"logits": logits, "targets": targets}
        if composites:
            traced |= zip(composites, lrp.backward(self.model, composites, values, linear, targets), strict=True)
        if "gradcam" in methods or "gradcam++" in methods:
            traced |= gradcam.read(self.model, self.layer, values, targets)
        if "attention" in methods:
            layers = map(self.model.get_layer, self.architecture.attention_layers)
            traced["attention"] = attention.read(self.architecture.attention_kind, layers, values)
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

    @property
    def pixels(self) -> np.ndarray:
        return self.batch["image"]

    @property
    def inputs(self) -> Any:
        return inputs_for(self.subject.model, self.batch)

    @cached_property
    def trace(self) -> dict[str, Any]:
        wanted = np.full(len(self.pixels), -1) if self.wanted is None else self.wanted
        subject, methods = self.subject, tuple(name for name in _TRACED if name in self.methods)
        run = subject.kept(methods, lambda: compiled(partial(subject.trace, methods), subject.model))
        # A last, short batch is filled up: a new shape would cost more to compile than the repeats do to compute.
        count = len(wanted)
        rows = np.arange(max(count, subject.kept("batch size", lambda: count))) % count
        inputs = keras.tree.map_structure(lambda array: array[rows], (self.inputs, wanted.astype(np.int32)))
        return keras.tree.map_structure(lambda array: array[:count], run(*inputs))

    def traced(self, method: str) -> Any:
        """What the trace holds for `method`. One that `methods` left out costs a pass of its own."""
        return (self if method in self.trace else replace(self, methods=(method,))).trace[method]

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


def cases_of(
    subject: Subject, photos: Iterable[Photo], methods: tuple[str, ...] = (), target: int | None = None
) -> Iterator[tuple[Case, list[Photo]]]:
    for batch in chunks(photos, subject.settings.inference_size):
        wanted = None if target is None else np.full(len(batch), target)
        yield Case(subject, collate([photo.arrays for photo in batch]), wanted, methods), batch
