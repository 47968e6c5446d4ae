"""Converting a network to ONNX."""

import json
import logging
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import tf2onnx
from tf2onnx.handler import tf_op
from tf2onnx.utils import make_name

from plant_models.console import held_output
from plant_models.deploy.formats import RECORD
from plant_models.deploy.interface import in_order
from plant_models.deploy.keras_runtime import traced_on_pixels, with_copy
from plant_models.deploy.runtime import Runtime
from plant_models.errors import PlantModelsError, some

_OPSET = 17


def write(model: Any, answer: Runtime, record: dict[str, Any], file: Path) -> None:
    logging.getLogger("tf2onnx").setLevel(logging.ERROR)
    function = traced_on_pixels(model, with_copy(answer), photos=None)
    with held_output():
        converted, _ = tf2onnx.convert.from_function(function, function.input_signature, opset=_OPSET)
    if lacking := sorted(
        {node.op_type for node in converted.graph.node if not onnx.defs.has(node.op_type, node.domain)}
    ):
        raise PlantModelsError(f"ONNX lacks this network's {some(lacking)}. Export it with --format savedmodel.")
    order = in_order(output.name for output in converted.graph.output)
    converted.graph.output.sort(key=lambda output: order.index(output.name))
    onnx.helper.set_model_props(converted, {RECORD: json.dumps(record)})
    converted.doc_string = record["model_card"]
    file.write_bytes(converted.SerializeToString())


@tf_op("Erfc")
class _Erfc:
    """Keras's GELU uses it, and ONNX has only Erf."""

    @classmethod
    def version_9(cls, graph: Any, node: Any, **_: Any) -> None:
        one = graph.make_const(make_name("one"), np.ones((), np.float32))
        erf = graph.make_node("Erf", node.input[:1])
        node.type = "Sub"
        graph.replace_inputs(node, [one.output[0], erf.output[0]])
