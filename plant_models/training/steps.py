"""Driving Keras's compiled training step, so that the device seldom waits for the host.

`fit` would fetch each step's logs, and build its input pipeline again for each epoch that is validated apart.
"""

from collections.abc import Generator, Iterator
from typing import Any

import keras

from plant_models import backend
from plant_models.data.batches import TrainingBatches
from plant_models.training.monitor import StepMonitor

_AHEAD_ON_DEVICE = 2


def feed(model: keras.Model, batches: TrainingBatches, epochs: range) -> Generator[Any, None, None]:
    """The batches of `epochs`, gathered and sent to the device while earlier steps run."""
    on_gpu = backend.current_device().gpus > 0
    if backend.NAME == "jax":
        yield from batches.walk(epochs, backend.jax.device_put if on_gpu else lambda batch: batch)
        return
    dataset = batches.dataset(epochs)
    if backend.tf.distribute.has_strategy():
        dataset = model.distribute_strategy.experimental_distribute_dataset(dataset)
    elif on_gpu:
        dataset = dataset.apply(backend.tf.data.experimental.prefetch_to_device("/GPU:0", _AHEAD_ON_DEVICE))
    yield from dataset


def make_step(model: keras.Model, batches: TrainingBatches) -> None:
    """Gives a compiled model its `train_function`."""
    # As `fit` does on JAX. The metrics' variables must exist before the first step, or TensorFlow traces it twice.
    model._symbolic_build(data_batch=batches.example())
    model.make_train_function()


def train_epoch(model: keras.Model, batches: Iterator[Any], steps: int, monitor: StepMonitor) -> dict[str, float]:
    model.reset_metrics()
    with backend.repeatable_sums():
        (_jax_steps if backend.NAME == "jax" else _tensorflow_steps)(model, batches, steps, monitor)
    return {name: float(value) for name, value in model.get_metrics_result().items()}


def _tensorflow_steps(model: keras.Model, batches: Iterator[Any], steps: int, monitor: StepMonitor) -> None:
    for step in range(steps):
        monitor.before(step)
        monitor.after(step, model.train_function(batches))


def _jax_steps(model: keras.Model, batches: Iterator[Any], steps: int, monitor: StepMonitor) -> None:
    """A step uses up the arrays that it is given. The variables get the new ones only when someone may look."""
    groups = (
        model.trainable_variables, model.non_trainable_variables, model.optimizer.variables, model.metrics_variables,
    )  # fmt: skip
    state = None
    for step in range(steps):
        monitor.before(step)
        state = state or tuple([variable.value for variable in group] for group in groups)
        logs, state = model.train_function(state, batches)
        if monitor.callbacks or step == steps - 1:
            for variables, values in zip(groups, state, strict=True):
                for variable, value in zip(variables, values, strict=True):
                    variable.assign(value)
            state = None
        monitor.after(step, logs)
