"""Rewriting a float LiteRT model with 8-bit weights and, where it can, 8-bit arithmetic.

The converter's own modes give all of a feature map's channels one scale, and round each weight alone. That changes
about one label in ten. Here each channel has a scale of its own, which is folded into the kernels on either side, so
the file needs only LiteRT's ordinary int8 operators.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

from plant_models.deploy.litert_graph import Activation, Graph, Op, activations
from plant_models.deploy.rounding import KernelInputs
from plant_models.deploy.runtime import POSTPROCESSING

INTEGER, WEIGHTS = "integer", "weights"
# Smaller kernels save little, and each of their weights counts for more.
_FEWEST_WEIGHTS = 4096
# With less of the arithmetic in integers, converting to and fro costs what they save.
_LEAST_INTEGER_SHARE = 0.9
# A channel's range moves this far towards its tensor's widest, which leaves room for photos that excite it more.
_WIDENING = 0.25
_WEIGHTED = (Op.CONV_2D, Op.DEPTHWISE_CONV_2D, Op.FULLY_CONNECTED)


def quantised(
    content: bytes, pictures: Iterable[np.ndarray], integer_convolutions: bool, integer_dense: bool
) -> Iterator[tuple[str, bytes]]:
    """The model with INTEGER arithmetic, if those kinds of layer do nearly all of it, then with 8-bit WEIGHTS only.

    It is calibrated on `pictures`.
    """
    graph = Graph(content)
    observed = _observe(graph, content, pictures)
    kinds = {Op.CONV_2D} if integer_convolutions else set()
    kinds |= {Op.FULLY_CONNECTED} if integer_dense else set()
    weighted = [operator for operator in graph.main.operators if _has_kernel(graph, operator)]
    integer = [operator for operator in weighted if _can_be_integer(graph, operator, kinds)]
    if integer and _multiplications(graph, integer) >= _LEAST_INTEGER_SHARE * _multiplications(graph, weighted):
        yield INTEGER, _Rewriter(content, observed).rewritten(kinds)
    yield WEIGHTS, _Rewriter(content, observed).rewritten(set())


def _has_kernel(graph: Graph, operator: Any) -> bool:
    """The rule for `unsure` has matrices too, which magnify the least error."""
    return (
        graph.kind(operator) in _WEIGHTED
        and graph.weights(operator.inputs[1]) is not None
        and POSTPROCESSING not in graph.name(operator.outputs[0])
    )


def _is_rounded(graph: Graph, operator: Any) -> bool:
    if not _has_kernel(graph, operator) or graph.kind(operator) == Op.DEPTHWISE_CONV_2D:
        return False
    source, kernel = (graph.shape(tensor) for tensor in operator.inputs[:2])
    grouped = graph.kind(operator) == Op.CONV_2D and source[-1] != kernel[-1]
    return prod(kernel) >= _FEWEST_WEIGHTS and not grouped


def _can_be_integer(graph: Graph, operator: Any, kinds: set[int]) -> bool:
    return (
        graph.kind(operator) in kinds
        and _is_rounded(graph, operator)
        # Only these commute with a channel's scale.
        and operator.builtinOptions.fusedActivationFunction in (Activation.NONE, Activation.RELU)
        # Rounding the photo a second time would add noise to every pixel.
        and graph.shape(operator.inputs[0])[-1] != 3
    )


def _multiplications(graph: Graph, operators: list[Any]) -> int:
    return sum(prod(graph.shape(each.outputs[0])[:-1]) * prod(graph.shape(each.inputs[1])) for each in operators)


@dataclass(frozen=True)
class _Observed:
    inputs: dict[tuple[int, tuple[int, ...]], KernelInputs]  # by `_reading`
    extremes: dict[int, list[np.ndarray]]  # each channel's least and greatest value in each picture


def _reading(graph: Graph, operator: Any) -> tuple[int, tuple[int, ...]]:
    """The tensor that a kernel reads, and the shape that it reads at a time. Kernels may share both."""
    return operator.inputs[0], graph.shape(operator.inputs[1])[1:]


def _observe(graph: Graph, content: bytes, pictures: Iterable[np.ndarray]) -> _Observed:
    rounded = [operator for operator in graph.main.operators if _is_rounded(graph, operator)]
    convolutions = [operator for operator in rounded if graph.kind(operator) == Op.CONV_2D]
    observed = _Observed(
        {(source, window): KernelInputs(window) for source, window in (_reading(graph, each) for each in rounded)},
        {tensor: [] for operator in convolutions for tensor in (operator.inputs[0], operator.outputs[0])},
    )
    for tensors in activations(content, {*observed.extremes, *(source for source, _ in observed.inputs)}, pictures):
        for (source, _), inputs in observed.inputs.items():
            inputs.add(tensors[source])
        for tensor, extremes in observed.extremes.items():
            extremes += [tensors[tensor].min(axis=(0, 1, 2)), tensors[tensor].max(axis=(0, 1, 2))]
    return observed


@dataclass(frozen=True)
class _Integers:
    """An int8 tensor that stands for a float one, which is `(tensor - zero_point) * steps`."""

    tensor: int
    steps: np.ndarray  # one for each channel
    zero_point: int


class _Rewriter:
    """Copies a graph's operators in order. Feature maps stay in integers until an operator needs floats."""

    def __init__(self, content: bytes, observed: _Observed) -> None:
        self.graph, self.observed = Graph(content), observed
        self.integers: dict[int, _Integers] = {}
        self.not_in_float: set[int] = set()

    def rewritten(self, integer_kinds: set[int]) -> bytes:
        graph = self.graph
        operators, graph.main.operators = graph.main.operators, []
        for operator in operators:
            integer = _can_be_integer(graph, operator, integer_kinds)
            if integer and graph.kind(operator) == Op.CONV_2D:
                self._convolve(operator)
            elif self._only_moves_integers(operator):
                self._move_integers(operator)
            else:
                self._dequantise(operator.inputs)
                if _is_rounded(graph, operator):
                    self._round_kernel(operator, integer)
                else:
                    graph.main.operators.append(operator)
        self._dequantise(graph.main.outputs)
        return graph.content()

    def _convolve(self, operator: Any) -> None:
        graph, source, (output,) = self.graph, operator.inputs[0], operator.outputs
        given = self.integers.get(source) or self._quantise(source)
        kernel, scales, bias = self._rounded(operator, given.steps)
        steps, zero_point = self._steps(output)
        # The fast kernels refuse to multiply a sum by 256 or more.
        result = self._add_integers(output, np.maximum(steps, scales / 255), zero_point)
        self.not_in_float.add(output)
        constants = [
            graph.add_constant(each, scales / result.steps)
            for each in (kernel, np.round(bias / scales).astype(np.int32))
        ]
        graph.add_operator(Op.CONV_2D, [given.tensor, *constants], result.tensor, version=3, like=operator)

    def _only_moves_integers(self, operator: Any) -> bool:
        kind = self.graph.kind(operator)
        return (
            (kind == Op.MAX_POOL_2D or (kind == Op.CONCATENATION and operator.builtinOptions.axis in (-1, 3)))
            and operator.builtinOptions.fusedActivationFunction == Activation.NONE
            and all(tensor in self.integers for tensor in operator.inputs)
            and len({self.integers[tensor].zero_point for tensor in operator.inputs}) == 1
        )

    def _move_integers(self, operator: Any) -> None:
        given, (output,) = [self.integers[tensor] for tensor in operator.inputs], operator.outputs
        result = self._add_integers(output, np.concatenate([each.steps for each in given]), given[0].zero_point)
        self.not_in_float.add(output)
        inputs = [each.tensor for each in given]
        self.graph.add_operator(self.graph.kind(operator), inputs, result.tensor, version=2, like=operator)

    def _round_kernel(self, operator: Any, integer: bool) -> None:
        """For an operator that takes and gives floats."""
        graph, source, (output,), steps = self.graph, operator.inputs[0], operator.outputs, np.ones(1)
        # A channel with small values has large weights, which would leave the others few of the 8 bits.
        if graph.kind(operator) == Op.CONV_2D:
            steps = self.observed.inputs[_reading(graph, operator)].balancing_steps(graph.weights(operator.inputs[1]))
            source = self._counted_in(source, steps)
        kernel, scales, bias = self._rounded(operator, steps)
        weights, biases = graph.add_constant(kernel, scales), graph.add_constant(bias.astype(np.float32))
        if integer:
            # It scales each token to 8 bits as it comes: a few of a transformer's are far larger than the rest.
            operator.builtinOptions.asymmetricQuantizeInputs = True
            graph.add_operator(Op.FULLY_CONNECTED, [source, weights, biases], output, version=12, like=operator)
        else:
            # The runtime fills the float tensor once, when it loads the model.
            floats = graph.add_operator(Op.DEQUANTIZE, [weights], graph.add_tensor(kernel.shape, "float32"), version=5)
            operator.inputs = [source, floats, biases]
            graph.main.operators.append(operator)

    def _rounded(self, operator: Any, steps: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        kernel, *biases = (self.graph.weights(tensor) for tensor in operator.inputs[1:] if tensor >= 0)
        return self.observed.inputs[_reading(self.graph, operator)].rounded(kernel, biases[0] if biases else 0, steps)

    def _steps(self, tensor: int) -> tuple[np.ndarray, int]:
        """With the zero point."""
        extremes = np.array(self.observed.extremes[tensor])
        reach = np.abs(extremes).max(axis=0)
        widest = max(reach.max(), 1e-6)
        zero_point = 0 if extremes.min() < 0 else -128
        return reach.clip(widest / 1000) ** (1 - _WIDENING) * widest**_WIDENING / (127 - zero_point), zero_point

    def _add_integers(self, tensor: int, steps: np.ndarray, zero_point: int) -> _Integers:
        stand_in = self.graph.add_tensor(self.graph.shape(tensor), "int8", 1, zero_point)
        self.integers[tensor] = _Integers(stand_in, steps, zero_point)
        return self.integers[tensor]

    def _quantise(self, tensor: int) -> _Integers:
        result = self._add_integers(tensor, *self._steps(tensor))
        self.graph.add_operator(Op.QUANTIZE, [self._counted_in(tensor, result.steps)], result.tensor)
        return result

    def _counted_in(self, tensor: int, steps: np.ndarray) -> int:
        graph, counts = self.graph, self.graph.add_tensor(self.graph.shape(tensor), "float32")
        return graph.add_operator(Op.MUL, [tensor, graph.add_constant(1 / steps.astype(np.float32))], counts)

    def _dequantise(self, tensors: Iterable[int]) -> None:
        graph = self.graph
        for tensor in sorted(self.not_in_float.intersection(tensors)):
            self.not_in_float.remove(tensor)
            given, counts = self.integers[tensor], graph.add_tensor(graph.shape(tensor), "float32")
            graph.add_operator(Op.DEQUANTIZE, [given.tensor], counts, version=2)
            graph.add_operator(Op.MUL, [counts, graph.add_constant(given.steps.astype(np.float32))], tensor)
