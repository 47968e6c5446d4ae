"""LiteRT: one `.tflite` file. Running it needs no TensorFlow."""

import zipfile
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter

from plant_models.console import held_output
from plant_models.data.cache import Arrays
from plant_models.deploy.formats import RECORD
from plant_models.deploy.runtime import Runtime
from plant_models.parallel import core_count


def read_record(file: Path) -> bytes:
    with zipfile.ZipFile(file) as packed:
        return packed.read(RECORD)


def load(file: Path) -> Runtime:
    with held_output():
        interpreter = Interpreter(model_content=file.read_bytes(), num_threads=core_count())
        interpreter.allocate_tensors()
    # An interpreter holds one photo's tensors, so threads take turns.
    run, turn = interpreter.get_signature_runner(), Lock()

    def answer(batch: Any) -> Arrays:
        with turn:
            answers = [run(prepared=image[None]) for image in batch["image"]]
        outputs = {name: np.concatenate([each[name] for each in answers]) for name in answers[0]}
        return outputs | _from_doubts(outputs["doubts"]) if "doubts" in outputs else outputs

    return answer


def _from_doubts(doubts: np.ndarray) -> Arrays:
    """What the classifier form leaves out."""
    unsure = doubts.any(axis=1)
    return {"unsure": unsure, "reason": unsure * (doubts.argmax(axis=1) + 1), "distance": np.full(len(doubts), np.nan)}
