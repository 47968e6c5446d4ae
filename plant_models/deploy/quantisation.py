"""8-bit weights for a LiteRT model, which still computes in float.

The converter's own mode rounds the activations and the depthwise kernels too. On PlantXViT-Lite that moves the
probabilities further, and takes over twice as long.
"""

from typing import Any

import numpy as np
from tensorflow.lite.python import schema_py_generated as schema
from tensorflow.lite.tools import flatbuffer_utils

_WEIGHTED = (schema.BuiltinOperator.CONV_2D, schema.BuiltinOperator.FULLY_CONNECTED)
# Smaller kernels save little, and each of their weights counts for more.
_FEWEST_WEIGHTS = 4096


def with_8_bit_weights(content: bytes) -> bytes:
    model = flatbuffer_utils.read_model_from_bytearray(bytearray(content))
    (graph,) = model.subgraphs
    code = schema.OperatorCodeT()
    code.builtinCode = code.deprecatedBuiltinCode = schema.BuiltinOperator.DEQUANTIZE
    code.version = 5  # the first with a scale for each channel
    model.operatorCodes.append(code)

    weighted = (op for op in graph.operators if model.operatorCodes[op.opcodeIndex].builtinCode in _WEIGHTED)
    for index in sorted({op.inputs[1] for op in weighted}):
        kernel = graph.tensors[index]
        data = model.buffers[kernel.buffer].data
        if data is not None and len(data) >= 4 * _FEWEST_WEIGHTS:
            graph.tensors.append(_rounded(kernel, model))
            # The runtime fills the float tensor once, when it loads the model.
            unpack = schema.OperatorT()
            unpack.opcodeIndex = len(model.operatorCodes) - 1
            unpack.inputs, unpack.outputs = [len(graph.tensors) - 1], [index]
            graph.operators.insert(0, unpack)
    return bytes(flatbuffer_utils.convert_object_to_bytearray(model))


def _rounded(kernel: Any, model: Any) -> Any:
    """A tensor that takes over `kernel`'s buffer, as integers with a scale for each output channel."""
    buffer = model.buffers[kernel.buffer]
    weights = np.frombuffer(buffer.data, np.float32).reshape(kernel.shape[0], -1)
    scales = np.abs(weights).max(axis=1).clip(1e-20) / 127
    buffer.data = np.round(weights / scales[:, None]).astype(np.int8).view(np.uint8).ravel()
    tensor = schema.TensorT()
    tensor.shape, tensor.type, tensor.buffer = kernel.shape, schema.TensorType.INT8, kernel.buffer
    tensor.quantization = schema.QuantizationParametersT()
    tensor.quantization.scale, tensor.quantization.zeroPoint = scales, np.zeros(len(scales), np.int64)
    kernel.buffer = 0  # the empty one
    return tensor
