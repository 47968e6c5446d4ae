"""Driving Keras's compiled training step, so that the device seldom waits for the host.

`fit` would fetch each step's logs, and build its input pipeline again for each epoch that is validated apart.
"""

from collections.abc import Generator, Iterator
from typing import Any

import keras

from plant_models import backend
from plant_models.data.batches import TrainingBatches
from plant_models.training.monitor import StepMonitor

_GPU = "/GPU:0"


def feed(model: keras.Model, batches: TrainingBatches, epochs: range) -> Generator[Any]:
    """The batches of `epochs`, gathered and sent to the device while earlier steps run."""
    for bundle in _bundles(model, batches, epochs):
        yield from bundle


def _bundles(model: keras.Model, batches: TrainingBatches, epochs: range) -> Any:
    on_gpu = backend.current_device().gpus > 0
    if backend.NAME == "jax":
        return batches.walk(epochs, backend.jax.device_put) if on_gpu else batches.walk(epochs)
    dataset = batches.dataset(epochs)
    if backend.tf.distribute.has_strategy():
        return model.distribute_strategy.experimental_distribute_dataset(dataset)
    return dataset.apply(backend.tf.data.experimental.prefetch_to_device(_GPU, 1)) if on_gpu else dataset


def make_step(model: keras.Model, batches: TrainingBatches) -> None:
    """Gives a compiled model its `train_function`."""
    # As `fit` does on JAX. The metrics' variables must exist before the first step, or TensorFlow traces it twice.
    model._symbolic_build(data_batch=batches.example())
    model.make_train_function()
    if backend.NAME == "tensorflow":
        # Traced once for all batches, so that no step has to match its batch's shapes to a trace.
        general, spec = model.train_function, _bundles(model, batches, range(1)).element_spec[0]
        traced = backend.tf.function(lambda batch: general([batch]), autograph=False).get_concrete_function(spec)
        model.train_function = lambda stream: traced(next(stream))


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
