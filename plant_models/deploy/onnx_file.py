"""ONNX: one `.onnx` file. Running it needs no TensorFlow."""

from pathlib import Path
from typing import Any

import onnxruntime

from plant_models.data.cache import Arrays
from plant_models.deploy.formats import RECORD
from plant_models.deploy.runtime import Runtime
from plant_models.parallel import core_count


def read_record(file: Path) -> str:
    return _session(file).get_modelmeta().custom_metadata_map[RECORD]


def load(file: Path) -> Runtime:
    session = _session(file)
    names = [output.name for output in session.get_outputs()]

    def answer(batch: Any) -> Arrays:
        return dict(zip(names, session.run(names, {"prepared": batch["image"]}), strict=True))

    return answer


def _session(file: Path) -> Any:
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = core_count()
    # Idle threads must not spin: the cores are reading the next photos.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return onnxruntime.InferenceSession(file.read_bytes(), options, providers=["CPUExecutionProvider"])
