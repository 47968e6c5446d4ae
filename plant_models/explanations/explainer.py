"""What every explainer is: `Explainer(model)(batch, targets)` gives a map for each photo, as (photo, row, column)."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import batched
from typing import Any, ClassVar

import cv2
import keras
import numpy as np
from keras import ops

from plant_models.architectures.graph_walk import LayerGraph, Values
from plant_models.architectures.layers import Tensor
from plant_models.architectures.networks import inputs_for, outputs_in
from plant_models.backend import compiled
from plant_models.data.batches import collate
from plant_models.data.cache import Arrays
from plant_models.data.preprocessing import from_pixels
from plant_models.errors import PlantModelsError, some
from plant_models.inputs import GRAPH, IMAGE, Preprocessing
from plant_models.parallel import parallel_map
from plant_models.spec import ModelSpec


@dataclass
class ExplainedModel:
    network: keras.Model
    spec: ModelSpec
    preprocessing: Preprocessing
    layer: str | None = None  # for Grad-CAM, in place of the spec's
    seed: int = 0
    # A faster way to the same logits, while the weights stay as they are.
    runtime: Callable[[Arrays], Any] | None = None

    def __post_init__(self) -> None:
        self.graph = LayerGraph(self.network)
        if self.layer and self.layer not in (spatial := self.graph.spatial_layers()):
            raise PlantModelsError(
                f"The model has no layer {self.layer!r} with a map. Choose from {some(spatial, 200)}."
            )
        self.layer = self.layer or self.spec.heatmap_layer

    @cached_property
    def _logits(self) -> Callable[[Any], np.ndarray]:
        return compiled(lambda inputs: self.network(inputs, training=False), self.network)

    def logits_of(self, pictures: Iterable[np.ndarray]) -> np.ndarray:
        """The logits for altered copies of preprocessed pixels."""
        prepared = parallel_map(lambda pixels: from_pixels(pixels, self.preprocessing), pictures)
        batches = map(collate, batched(prepared, 2 * self.preprocessing.kind.inference_size))
        if self.runtime:
            return np.concatenate([self.runtime(batch)["logits"] for batch in batches])
        return np.concatenate([self._logits(inputs_for(self.network, batch)) for batch in batches])

    def rng(self) -> np.random.Generator:
        """A fresh generator for each photo, so that its map does not depend on the others in its batch."""
        return np.random.default_rng(self.seed)

    def on_pixels(self, values: np.ndarray, batch: Arrays) -> np.ndarray:
        """A value for each node, token or cell, spread over the pixels that it stands for."""
        count, size = batch["image"].shape[:2]
        if self.preprocessing.kind is GRAPH:
            return values[np.arange(count)[:, None, None], batch["regions"]].astype(np.float32)
        side, patch = round(values[0].size ** 0.5), self.spec.patch_pixels
        # Patches leave out a strip at the right and the bottom. A class token comes first, and stands for no place.
        covered = side * patch if side == size // patch else size
        grids = values.reshape(count, -1)[:, -side * side :].reshape(count, side, side).astype(np.float32)
        maps = np.stack([cv2.resize(grid, (covered, covered), interpolation=cv2.INTER_LINEAR) for grid in grids])
        return np.pad(maps, ((0, 0), (0, size - covered), (0, size - covered)))


@dataclass
class ForwardPass:
    """One pass through the network, while it is being compiled. The explainers of a group all read from it."""

    values: Values
    targets: Tensor = None
    _shared: dict[object, Any] = field(default_factory=dict)

    def shared[T](self, key: object, compute: Callable[[], T]) -> T:
        if key not in self._shared:
            self._shared[key] = compute()
        return self._shared[key]


@dataclass(frozen=True)
class Traced:
    """What the forward pass gave one explainer."""

    batch: Arrays
    logits: np.ndarray
    targets: np.ndarray
    values: Any  # from its `trace`


@dataclass(frozen=True)
class Explanations:
    batch: Arrays
    outputs: Arrays  # the network's, as when predicting
    targets: np.ndarray
    maps: Arrays  # by method
    extras: Arrays  # further raw values, with a first axis of photos


class Explainer:
    """A method overrides `heatmaps`, and `trace` if it needs values from inside the network."""

    fine: ClassVar[bool] = False  # a value for every pixel, too speckled to read without smoothing
    slow: ClassVar[bool] = False  # over a hundred forward passes a photo

    def __init__(self, model: ExplainedModel, name: str = "") -> None:
        self.model, self.name = model, name

    @classmethod
    def fits(cls, model: ExplainedModel) -> bool:
        return model.preprocessing.kind is IMAGE

    def forward(self, inputs: Any) -> ForwardPass | None:
        """For a method that must run the network in its own way. The rest of its group then read from that pass."""
        return None

    def trace(self, forward: ForwardPass) -> Any:
        """Tensors to compute in the compiled pass."""
        return ()

    def heatmaps(self, traced: Traced) -> np.ndarray:
        raise NotImplementedError

    def extras(self, traced: Traced) -> Arrays:
        return {}

    @cached_property
    def _alone(self) -> ExplainerGroup:
        return ExplainerGroup(self.model, [self])

    def __call__(self, batch: Arrays, targets: np.ndarray | int | None = None) -> np.ndarray:
        return self._alone(batch, targets).maps[self.name]


class ExplainerGroup:
    """Several explainers on one forward pass. Only the first batch pays for compiling it."""

    def __init__(self, model: ExplainedModel, explainers: Sequence[Explainer]) -> None:
        self.model, self.explainers = model, explainers
        self._run = compiled(self._trace, model.network)
        self._batch_size = 0

    def __call__(self, batch: Arrays, targets: np.ndarray | int | None = None) -> Explanations:
        """`targets` are the classes to explain. The default is the predicted ones."""
        count = len(batch["image"])
        wanted = np.broadcast_to(-1 if targets is None else targets, count).astype(np.int32)
        # A last, short batch is filled up: a new shape would cost more to compile than the repeats do to compute.
        self._batch_size = self._batch_size or count
        rows = np.arange(max(count, self._batch_size)) % count
        inputs = keras.tree.map_structure(lambda array: array[rows], (inputs_for(self.model.network, batch), wanted))
        outputs, chosen, values = keras.tree.map_structure(lambda array: array[:count], self._run(*inputs))
        maps: Arrays = {}
        extras: Arrays = {}
        for explainer, own in zip(self.explainers, values, strict=True):
            traced = Traced(batch, outputs["logits"], chosen, own)
            maps[explainer.name] = explainer.heatmaps(traced)
            extras |= explainer.extras(traced)
        return Explanations(batch, outputs, chosen, maps, extras)

    def _trace(self, inputs: Any, wanted: Tensor) -> tuple[Any, ...]:
        graph = self.model.graph
        special = (explainer.forward(inputs) for explainer in self.explainers)
        forward = next(filter(None, special), None) or ForwardPass(graph.forward(inputs))
        outputs = outputs_in(graph, forward.values, self.model.spec)
        forward.targets = ops.where(wanted < 0, ops.cast(ops.argmax(outputs["logits"], axis=-1), "int32"), wanted)
        return outputs, forward.targets, [explainer.trace(forward) for explainer in self.explainers]
