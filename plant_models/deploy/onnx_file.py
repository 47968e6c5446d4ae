"""ONNX: one `.onnx` file. Running it needs no TensorFlow."""

import json
import logging
from pathlib import Path
from typing import Any

from plant_models import backend
from plant_models.data.cache import Arrays
from plant_models.deploy.formats import RECORD
from plant_models.deploy.trained import Answering, traced_on_pixels
from plant_models.parallel import core_count

_OPSET = 17


def write(model: Any, answer: Answering, record: dict[str, Any], file: Path) -> None:
    import onnx
    import tf2onnx

    logging.getLogger("tf2onnx").setLevel(logging.ERROR)
    function = traced_on_pixels(model, answer, photos=None)
    with backend.held_output():
        converted, _ = tf2onnx.convert.from_function(function, function.input_signature, opset=_OPSET)
    onnx.helper.set_model_props(converted, {RECORD: json.dumps(record)})
    converted.doc_string = record["model_card"]
    file.write_bytes(converted.SerializeToString())


def read_record(file: Path) -> str:
    return _session(file).get_modelmeta().custom_metadata_map[RECORD]


def load(file: Path) -> Answering:
    session = _session(file)
    names = [output.name for output in session.get_outputs()]

    def answer(batch: Arrays) -> Arrays:
        return dict(zip(names, session.run(names, {"prepared": batch["image"]}), strict=True))

    return answer


def _session(file: Path) -> Any:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = core_count()
    # Idle threads must not spin: the cores are reading the next photos.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return onnxruntime.InferenceSession(file.read_bytes(), options, providers=["CPUExecutionProvider"])
