"""Keras's own SavedModel export, which checks nothing: RUN OUT."""

import numpy as np

import plant_models
from experiments.baselines.common import timed


def export(run: str, out: str) -> None:
    model = plant_models.load_model(run)
    model(np.zeros((1, *model.input.shape[1:])))  # Keras exports only a model that has been called
    model.export(out, "tf_saved_model", verbose=False)


if __name__ == "__main__":
    timed(export)
