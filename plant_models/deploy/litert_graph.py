"""A converted LiteRT model, opened for reading and rewriting. A tensor is named by its index."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from tensorflow.lite.python import schema_py_generated as schema
from tensorflow.lite.tools import flatbuffer_utils

from plant_models.console import held_output
from plant_models.parallel import core_count

Op, Activation = schema.BuiltinOperator, schema.ActivationFunctionType
_TYPES = {"float32": schema.TensorType.FLOAT32, "int8": schema.TensorType.INT8, "int32": schema.TensorType.INT32}


class Graph:
    def __init__(self, content: bytes) -> None:
        self.model = flatbuffer_utils.read_model_from_bytearray(content)
        self.main = self.model.subgraphs[0]

    def content(self) -> bytes:
        """Without the weights that no operator reads any more."""
        read = {index for operator in self.main.operators for index in operator.inputs} | set(self.main.outputs)
        for index, tensor in enumerate(self.main.tensors):
            if index not in read:
                tensor.buffer = 0  # the empty one
        holders = [*(tensor for graph in self.model.subgraphs for tensor in graph.tensors), *self.model.metadata]
        for index in set(range(len(self.model.buffers))) - {holder.buffer for holder in holders}:
            self.model.buffers[index].data = None
        return bytes(flatbuffer_utils.convert_object_to_bytearray(self.model))

    def kind(self, operator: Any) -> int:
        return self.model.operatorCodes[operator.opcodeIndex].builtinCode

    def name(self, tensor: int) -> str:
        return self.main.tensors[tensor].name.decode()

    def shape(self, tensor: int) -> tuple[int, ...]:
        return tuple(map(int, self.main.tensors[tensor].shape))

    def weights(self, tensor: int) -> Any:
        """None unless it is a constant in float."""
        data = self.model.buffers[self.main.tensors[tensor].buffer].data
        if data is None or self.main.tensors[tensor].type != _TYPES["float32"]:
            return None
        return np.frombuffer(data, np.float32).reshape(self.shape(tensor))

    def add_tensor(self, shape: Sequence[int], dtype: str, scale: Any = None, zero_point: int = 0) -> int:
        tensor = schema.TensorT(shape=list(shape), type=_TYPES[dtype], name=f"t{len(self.main.tensors)}".encode())
        if scale is not None:
            scales = np.atleast_1d(scale).astype(np.float32)
            zero_points = np.full(len(scales), zero_point, np.int64)
            tensor.quantization = schema.QuantizationParametersT(scale=scales, zeroPoint=zero_points)
        self.main.tensors.append(tensor)
        return len(self.main.tensors) - 1

    def add_constant(self, values: np.ndarray, scale: Any = None) -> int:
        """`scale` has a value for each place on the first axis."""
        index = self.add_tensor(values.shape, values.dtype.name, scale)
        self.main.tensors[index].buffer = self._add_buffer(values.tobytes())
        return index

    def add_metadata(self, name: str, data: bytes) -> None:
        self.model.metadata.append(schema.MetadataT(name=name, buffer=self._add_buffer(data)))

    def _add_buffer(self, data: bytes) -> int:
        self.model.buffers.append(schema.BufferT(data=np.frombuffer(data, np.uint8)))
        return len(self.model.buffers) - 1

    def add_operator(self, kind: int, inputs: list[int], output: int, version: int = 1, like: Any = None) -> int:
        """Appends it, with the options of the operator `like`, and returns `output`.

        `version` is the first of that kind that takes these inputs, so that an older runtime refuses it by name.
        """
        codes = [(code.builtinCode, code.version) for code in self.model.operatorCodes]
        if (kind, version) not in codes:
            codes.append((kind, version))
            code = schema.OperatorCodeT(builtinCode=kind, deprecatedBuiltinCode=kind, version=version)
            self.model.operatorCodes.append(code)
        operator = schema.OperatorT(opcodeIndex=codes.index((kind, version)), inputs=inputs, outputs=[output])
        if like:
            operator.builtinOptionsType, operator.builtinOptions = like.builtinOptionsType, like.builtinOptions
        self.main.operators.append(operator)
        return output


def activations(content: bytes, tensors: Collection[int], pictures: Iterable[np.ndarray]) -> Iterator[dict[int, Any]]:
    """What `tensors` hold for each picture."""
    graph = Graph(content)
    graph.main.outputs = sorted({*graph.main.outputs, *tensors})
    with held_output():
        interpreter = Interpreter(model_content=graph.content(), num_threads=core_count())
        interpreter.allocate_tensors()
    for picture in pictures:
        interpreter.set_tensor(graph.main.inputs[0], picture[None])
        interpreter.invoke()
        yield {tensor: interpreter.get_tensor(tensor) for tensor in tensors}
