"""Keras's own export, which checks nothing: MODEL FORMAT OUT."""

import keras
import numpy as np

from experiments.baselines.common import timed


def export(file: str, format: str, out: str) -> None:
    model = keras.saving.load_model(file)
    model(np.zeros((1, *model.input.shape[1:])))  # Keras exports only a model that has been called
    model.export(out, {"savedmodel": "tf_saved_model"}.get(format, format), verbose=False)


if __name__ == "__main__":
    timed(export)
