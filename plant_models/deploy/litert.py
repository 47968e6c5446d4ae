"""LiteRT: one `.tflite` file. Running it needs no TensorFlow."""

import json
import zipfile
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np

from plant_models import backend
from plant_models.data.cache import Arrays
from plant_models.deploy.formats import CARD, RECORD
from plant_models.deploy.trained import Answering, traced_on_pixels, weights_holder
from plant_models.parallel import core_count


def convert(model: Any, answer: Answering) -> bytes:
    import tensorflow as tf

    # One photo at a time: with fixed shapes, the fast kernels take the whole network.
    function = traced_on_pixels(model, answer, photos=1).get_concrete_function()
    with backend.held_output():
        return tf.lite.TFLiteConverter.from_concrete_functions([function], weights_holder(model)).convert()


def write(model: Any, answer: Answering, record: dict[str, Any], file: Path) -> None:
    from plant_models.deploy.quantisation import with_8_bit_weights

    content = convert(model, answer)
    file.write_bytes(with_8_bit_weights(content) if record["quantised"] else content)
    # A zip after the model is LiteRT's own way to pack files with it.
    with zipfile.ZipFile(file, "a") as packed:
        packed.writestr(RECORD, json.dumps(record, indent=2))
        packed.writestr(CARD, record["model_card"])


def read_record(file: Path) -> bytes:
    with zipfile.ZipFile(file) as packed:
        return packed.read(RECORD)


def load(file: Path) -> Answering:
    from ai_edge_litert.interpreter import Interpreter

    with backend.held_output():
        interpreter = Interpreter(model_content=file.read_bytes(), num_threads=core_count())
        interpreter.allocate_tensors()
    # An interpreter holds one photo's tensors, so threads take turns.
    run, turn = interpreter.get_signature_runner(), Lock()

    def answer(batch: Arrays) -> Arrays:
        with turn:
            answers = [run(prepared=image[None]) for image in batch["image"]]
        return {name: np.concatenate([each[name] for each in answers]) for name in answers[0]}

    return answer
