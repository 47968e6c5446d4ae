"""Building, finishing and loading any model."""

import zipfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import keras
from keras import ops

from plant_models.architectures import format_1_layers  # noqa: F401  (registers them)
from plant_models.architectures.architecture import Architecture
from plant_models.architectures.graph_walk import LayerGraph, Step, Values
from plant_models.architectures.user_models import user_architecture
from plant_models.data.quality import photo_quality
from plant_models.errors import PlantModelsError
from plant_models.inputs import NODE_MASK
from plant_models.registry import MODELS, ModelLike
from plant_models.settings import Settings
from plant_models.spec import ModelSpec


def architecture_of(model: ModelLike) -> Architecture:
    """For a user's own model this runs their file, so `model` must come from the user and never from a stored run."""
    if not isinstance(model, str) or ".py" in model:
        return user_architecture(model)
    if model not in MODELS:
        raise PlantModelsError(
            f"There is no model {model!r}. Choose from {', '.join(MODELS)}, or give FILE.py:FUNCTION."
        )
    return replace(resolve_name(f"plant_models.architectures.{MODELS[model]}"), name=model)


def build_network(
    architecture: Architecture, settings: Settings, class_count: int, class_names: Sequence[str] = ()
) -> keras.Model:
    """The network to train, seeded, in the run's precision and with its pretrained weights."""
    keras.utils.set_random_seed(settings.seed)
    with _precision(settings.precision):
        network = architecture.network(settings, class_count, class_names)
    if architecture.backbone and settings.weights != "random":
        architecture.backbone.load(network, architecture.backbone.source(settings), settings.weights)
    return network


def spec_of(architecture: Architecture, settings: Settings, model: keras.Model) -> ModelSpec:
    pretrained = (
        architecture.backbone.source(settings) if architecture.backbone and settings.weights != "random" else None
    )
    return replace(architecture.describe(model, settings), pretrained=pretrained)


def finish_network(
    architecture: Architecture, settings: Settings, trained: keras.Model, class_names: Sequence[str] = ()
) -> keras.Model:
    """The float32 model to keep, whatever form and precision it was trained in."""
    with _precision("float32"):
        model = architecture.network(settings, trained.output.shape[-1], class_names)
        model.set_weights(trained.get_weights())
        return inference_form(architecture, settings, model)


def inference_form(architecture: Architecture, settings: Settings, network: keras.Model) -> keras.Model:
    """It may be `network` itself, or share layers with it."""
    return architecture.reparameterise(network, settings) if architecture.reparameterise else network


def load_network(file: Path, model: str) -> keras.Model:
    if model in MODELS:
        architecture_of(model)  # importing it registers its layers
    try:
        return keras.saving.load_model(file, compile=False, safe_mode=True)
    except (ValueError, TypeError, KeyError, OSError, zipfile.BadZipFile) as error:
        if model not in MODELS and "Could not locate" in str(error):
            raise PlantModelsError(
                f"{file} has layers of your own, and a run never brings code with it. Name their file again with "
                f"--model FILE.py:FUNCTION (it was trained with {model}), or in Python call register_layers first."
            ) from None
        raise PlantModelsError(f"{file} cannot be loaded ({str(error)[:200]}). Restore it, or train again.") from None


def with_features(model: keras.Model, spec: ModelSpec) -> Callable[[Mapping[str, Any]], dict[str, Any]]:
    """From a batch's tensors to its `Outputs`. A batch may bring the spec's `cached_layer` along, as `features`."""
    graph = LayerGraph(model)
    cached = graph.named.get(str(spec.cached_layer))
    skipped = {id(step) for step in graph.steps[: list(map(id, graph.steps)).index(id(cached)) + 1]} if cached else ()

    def outputs(batch: Mapping[str, Any]) -> dict[str, Any]:
        def run(step: Step, inputs: list[Any]) -> Any:
            if "features" in batch and id(step) in skipped:
                return ops.cast(batch["features"], "float32") if step is cached else None
            return step.apply(inputs)

        return outputs_in(graph, graph.forward(inputs_for(model, batch), run), spec)

    return outputs


def outputs_in(graph: LayerGraph, values: Values, spec: ModelSpec) -> dict[str, Any]:
    def pooled(name: str) -> Any:
        """The mean over cells, tokens or real nodes."""
        x = graph.output_of(name, values)
        if len(x.shape) == 3 and NODE_MASK in graph.inputs:
            mask = graph.output_of(NODE_MASK, values)
            return ops.sum(x * ops.expand_dims(mask, -1), axis=1) / ops.sum(mask, axis=1, keepdims=True)
        return ops.mean(x, axis=tuple(range(1, len(x.shape) - 1))) if len(x.shape) > 2 else x

    outputs = {
        "logits": graph.logits(values),
        "embedding": pooled(spec.embedding_layer),
        "features": ops.concatenate([pooled(name) for name in spec.ood_layers], -1),
    }
    if "image" in graph.inputs:
        outputs["quality"] = photo_quality(graph.output_of("image", values), ops)
    if spec.evidence_layer and "image" in graph.inputs:
        evidence = graph.output_of(spec.evidence_layer, values)
        side = round(evidence.shape[1] ** 0.5)
        outputs["evidence"] = ops.reshape(evidence, (-1, side, side, evidence.shape[2]))
        # Weighted towards the lesions, so that the embedding describes them and not the scene.
        weights = ops.expand_dims(ops.softmax(ops.max(evidence, axis=-1)), -1)
        outputs["embedding"] = ops.sum(weights * graph.output_of(spec.embedding_layer, values), axis=1)
    return outputs


def inputs_for(model: keras.Model, batch: Mapping[str, Any]) -> Any:
    """The arrays of a batch that `model` takes, as it takes them."""
    return keras.tree.map_structure(lambda tensor: batch[tensor.name], model.input)


@contextmanager
def _precision(policy: str) -> Iterator[None]:
    before = keras.config.dtype_policy()
    keras.config.set_dtype_policy(policy)
    try:
        yield
    finally:
        keras.config.set_dtype_policy(before)
