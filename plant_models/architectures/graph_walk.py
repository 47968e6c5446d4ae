"""Running a model layer by layer, so that any layer's input and output is at hand. Nested models are opened up."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import keras

from plant_models.architectures.layers import Tensor

# The tensor that each layer gave, by the identity of its symbolic output.
Values = dict[int, Tensor]


@dataclass(frozen=True)
class Step:
    """One call of a layer or of a `keras.ops` operation."""

    layer: Any
    symbolic_inputs: list[keras.KerasTensor]
    outputs: list[keras.KerasTensor]
    apply: Callable[[list[Tensor]], Tensor]

    @property
    def sources(self) -> list[int]:
        return [id(tensor) for tensor in self.symbolic_inputs]

    @property
    def output(self) -> keras.KerasTensor:
        return self.outputs[0]

    def inputs(self, values: Values) -> list[Tensor]:
        return [values[source] for source in self.sources]


class LayerGraph:
    def __init__(self, model: keras.Model) -> None:
        self.model = model
        self.inputs = {tensor.name: tensor for tensor in model.inputs}
        self.steps = list(_steps(model))
        self.named = {step.layer.name: step for step in self.steps if isinstance(step.layer, keras.Layer)}

    def forward(self, inputs: Any, run: Callable[[Step, list[Tensor]], Tensor] | None = None) -> Values:
        """`run` may stand in for each step's own `apply`."""
        given = zip(self.model.inputs, keras.tree.flatten(inputs), strict=True)
        values = {id(tensor): keras.ops.cast(value, "float32") for tensor, value in given}
        for step in self.steps:
            values |= _named(step, run(step, step.inputs(values)) if run else step.apply(step.inputs(values)))
        return values

    def output_of(self, name: str, values: Values) -> Tensor:
        return values[id(self.inputs[name] if name in self.inputs else self.named[name].output)]

    def logits(self, values: Values) -> Tensor:
        return values[id(self.model.outputs[0])]

    def logits_with(self, values: Values, name: str, replacement: Tensor) -> Tensor:
        """The logits had that layer given `replacement`. Only what depends on it is computed again."""
        changed = {id(self.named[name].output): replacement}
        for step in self.steps:
            if any(source in changed for source in step.sources):
                changed |= _named(step, step.apply(step.inputs(values | changed)))
        return self.logits(changed)

    def spatial_layers(self) -> list[str]:
        """Those with a vector for each cell, token or node."""
        shapes = {name: step.output.shape for name, step in self.named.items()}
        return [name for name, shape in shapes.items() if len(shape) > 2 and shape[-1] and shape[1] != 1]


def _named(step: Step, result: Any) -> Values:
    return dict(zip(map(id, step.outputs), keras.tree.flatten(result), strict=True))


def _steps(model: keras.Model) -> Iterator[Step]:
    # Keras has no public view of a model's calls. These are what `Function._run_through_graph` walks.
    by_depth = _functional(model)._nodes_by_depth
    for node in (node for depth in sorted(by_depth, reverse=True) for node in by_depth[depth] if not node.is_input):
        if inner := _functional(node.operation):
            yield from _links(node.input_tensors, inner.inputs)
            yield from _steps(inner)
            yield from _links(inner.outputs, node.outputs)
        else:
            yield _step(node)


def _functional(operation: Any) -> Any:
    functional = operation._functional if isinstance(operation, keras.Sequential) else operation
    return functional if hasattr(functional, "_nodes_by_depth") else None


def _step(node: Any) -> Step:
    sources = [id(tensor) for tensor in node.input_tensors]

    def apply(inputs: list[Tensor]) -> Tensor:
        arguments, keywords = node.arguments.fill_in(dict(zip(sources, inputs, strict=True)))
        # Left to their default, Keras's augmentation layers would act as in training.
        mode = {"training": False} if isinstance(node.operation, keras.Layer) else {}
        return node.operation(*arguments, **mode | keywords)

    return Step(node.operation, list(node.input_tensors), list(node.outputs), apply)


def _links(sources: list[keras.KerasTensor], outputs: list[keras.KerasTensor]) -> Iterator[Step]:
    """Steps that pass tensors into or out of a nested model. They have no layer."""
    for source, output in zip(sources, outputs, strict=False):
        yield Step(None, [source], [output], lambda inputs: inputs[0])
