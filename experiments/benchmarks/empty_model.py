"""Prints the CPU seconds of a training step at batch 32 with a network that reads one pixel: PHOTOS OUT.

What is left is the host's work, which a GPU would wait for. Whole epochs are timed, so each step bears its share of
validating and of the checkpoint. Release 0.3.0 runs this file too.
"""

import gc
import json
import logging
import sys
import time
from contextlib import suppress
from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd

import plant_models

_EPOCHS, _BATCH = 9, 32


class _Timed(Exception):
    """Ends the run before it is scored."""


class _Clock(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self.ends: list[float] = []

    def emit(self, record: logging.LogRecord) -> None:
        if record.getMessage().startswith("Epoch "):
            self.ends.append(time.process_time())
        if len(self.ends) == _EPOCHS:
            raise _Timed


def _empty(class_count: int, image_size: int = 224, dtype: str = "float32") -> Any:
    import keras

    image = keras.Input((image_size, image_size, 3), dtype=dtype, name="image")
    return keras.Model(image, keras.layers.Dense(class_count)(keras.ops.cast(image[:, 0, 0], "float32") / 255))


def seconds_a_step(photos: str, out: str) -> float:
    is_0_3 = plant_models.__version__ == "0.3.0"
    gc.set_threshold(100_000)  # as the command does
    train, clock = plant_models.train, _Clock()
    # A real network would turn the whole batch into floats, which is the device's work.
    home: Any = import_module(f"plant_models.{'architectures.networks' if is_0_3 else 'workflows.fitting'}")
    home.build_network = lambda *given: _empty(given[1 if is_0_3 else 2], dtype="uint8")
    logging.getLogger("plant_models").addHandler(clock)
    settings: dict[str, Any] = {"recipe": "full", "weights": "random", "augmentation": "none", "precision": "float32"}
    with suppress(_Timed):
        train(photos, "plantxvit" if is_0_3 else _empty, out, epochs=_EPOCHS, batch_size=_BATCH, **settings)
    steps = -(-(pd.read_csv(f"{out}/split.csv")["split"] == "train").sum() // _BATCH)
    return float(np.median(np.diff(clock.ends)) / steps)


if __name__ == "__main__":
    print(json.dumps({"seconds": seconds_a_step(*sys.argv[1:])}))
