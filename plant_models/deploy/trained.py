"""A run's own model, and the function from prepared photos to answers that `predict` and every export share."""

from collections.abc import Callable
from typing import Any

import numpy as np

from plant_models import backend
from plant_models.console import log
from plant_models.evaluation.calibration import Calibration, judge
from plant_models.runs import Run

# From a batch's tensors or arrays, by name, to what is computed from them.
Answering = Callable[[dict[str, Any]], dict[str, Any]]


def load_model(run: Run) -> Any:
    backend.start()
    from plant_models.architectures.networks import load_network

    return load_network(run.model_file, run.settings)


def outputs_of(run: Run, model: Any) -> Answering:
    """From a batch's tensors to the network's `logits`, `embedding` and `features`."""
    from keras import ops

    from plant_models.architectures.networks import inputs_for, with_features

    network = with_features(model, run.settings)
    return lambda batch: network(inputs_for(model, {name: ops.cast(x, "float32") for name, x in batch.items()}))


def answering(run: Run, network: Answering, ops: Any = np) -> Answering:
    """From a batch to `probabilities`, `distance` and `unsure`. `ops` is NumPy, or `keras.ops` inside an export."""
    calibration = Calibration.of(run)
    if calibration is None:
        log.warning(f"{run.folder} has no calibration.npz, so it is never unsure. Train it again to get one.")

    def answer(batch: dict[str, Any]) -> dict[str, Any]:
        outputs = network(batch)
        return judge(calibration, outputs["logits"], outputs["features"], ops)

    return answer


def traced_on_pixels(model: Any, answer: Answering, photos: int | None) -> Any:
    """`answer` as a TensorFlow function of `prepared`, a batch of uint8 pictures."""
    import tensorflow as tf

    spec = tf.TensorSpec((photos, *model.input.shape[1:]), tf.uint8, "prepared")
    return tf.function(lambda prepared: answer({"image": prepared}), input_signature=[spec], autograph=False)


def weights_holder(model: Any) -> Any:
    """Tracks only the variables, so that loading an export needs no Keras."""
    import tensorflow as tf

    holder = tf.Module()
    holder.weights = [variable.value for variable in model.variables]
    return holder
