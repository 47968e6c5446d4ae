"""The fit loop: an epoch, validation, a checkpoint, and again."""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import keras
import numpy as np
import pandas as pd

from plant_models.architectures.networks import pretrained_modules
from plant_models.backend import repeatable_sums, start
from plant_models.console import duration, log, progress
from plant_models.data.batches import TrainingBatches, in_order
from plant_models.data.dataset import Dataset
from plant_models.errors import PlantModelsError
from plant_models.evaluation.metrics import losses, softmax
from plant_models.settings import Settings
from plant_models.training.augmentation import vary
from plant_models.training.checkpoint import Checkpoint
from plant_models.training.optimizers import make_optimizer
from plant_models.training.stages import Stage, Trainee, make_trainee, stages_of

_PHOTOS_FOR_STATISTICS = 2000


def fit(network: keras.Model, dataset: Dataset, settings: Settings, checkpoint_file: Path) -> pd.DataFrame:
    """Trains `network`, leaves in it the weights that validation chose, and returns the history."""
    table = dataset.table.assign(index=pd.Categorical(dataset.table["label"], dataset.classes).codes)
    # In order of content, so that renaming files changes nothing.
    train, val = (table[table["split"] == part].sort_values(["digest", "index"]) for part in ("train", "val"))
    for layer in network.layers:
        if hasattr(layer, "fit_to"):
            layer.fit_to(dataset.store[digest] for digest in train["digest"][:_PHOTOS_FOR_STATISTICS])
    state = Checkpoint.load(checkpoint_file)
    if state.history:
        log.info(f"Resuming after epoch {len(state.history)} of {settings.epochs}.")
        _assign(network.variables, state.network)

    for stage in stages_of(settings):
        remaining = range(max(stage.epochs.start, len(state.history)), stage.epochs.stop)
        if not remaining:
            continue
        trainee = make_trainee(network, stage, settings, dataset.store, [*train["digest"], *val["digest"]])
        batches = TrainingBatches(
            trainee.store, train["digest"].to_numpy(), train["index"].to_numpy(), len(dataset.classes),
            settings.batch_size, settings.accumulation, settings.seed, partial(vary, settings.augmentation),
        )  # fmt: skip
        compile_trainee(trainee.model, network, settings, stage, batches.steps)
        if remaining.start > stage.epochs.start:
            _assign(trainee.model.optimizer.variables, state.optimizer)

        log.info(f"Starting epoch {remaining.start + 1}.")
        with progress("Training", len(remaining) * batches.steps) as advance:
            watcher = _Watcher(advance, remaining, batches.steps)
            for epoch in remaining:
                began = time.perf_counter()
                row = {"epoch": epoch + 1, **_train_epoch(trainee.model, batches, epoch, watcher)}
                row |= _validate(trainee, val, settings.step_size)
                state.history.append(row | {"seconds": round(time.perf_counter() - began, 2)})
                if not state.best or _is_better(row, state.history[state.best_epoch - 1], settings.monitor):
                    state.best_epoch, state.best = epoch + 1, _values(network.variables)
                state.network, state.optimizer = _values(network.variables), _values(trainee.model.optimizer.variables)
                state.save(checkpoint_file)
                # The first epoch includes compiling, so it says little about the rest.
                _announce(state.history[-1], settings.epochs, 0 if epoch == remaining.start else stage.epochs.stop)

    _assign(network.variables, state.best)
    history = pd.DataFrame(state.history)
    return history.assign(chosen=(history["epoch"] == state.best_epoch).astype(int))


def compile_trainee(model: keras.Model, network: keras.Model, settings: Settings, stage: Stage, steps: int) -> None:
    pretrained = [
        weight for name in pretrained_modules(settings) for weight in network.get_layer(name).trainable_weights
    ]
    optimizer = make_optimizer(settings, stage.rate, len(stage.epochs) * steps, pretrained)
    if settings.precision == "mixed_float16":
        optimizer = keras.optimizers.LossScaleOptimizer(optimizer)
    model.compile(
        optimizer,
        keras.losses.CategoricalCrossentropy(from_logits=True, label_smoothing=settings.label_smoothing),
        metrics=[keras.metrics.CategoricalAccuracy("accuracy")],
        # JAX always compiles with XLA: without it, it would run one operation at a time.
        jit_compile=settings.xla or start().backend == "jax",
    )
    model.optimizer.build(model.trainable_variables)


def _train_epoch(model: keras.Model, batches: TrainingBatches, epoch: int, watcher: "_Watcher") -> dict[str, float]:
    data = batches.dataset(epoch) if start().backend == "tensorflow" else batches.walk(epoch)
    with repeatable_sums():
        logs = model.fit(data, steps_per_epoch=batches.steps, shuffle=False, verbose=0, callbacks=[watcher]).history
    return {"loss": float(logs["loss"][0]), "accuracy": float(logs["accuracy"][0])}


def _validate(trainee: Trainee, val: pd.DataFrame, size: int) -> dict[str, float]:
    logits = np.concatenate([trainee.logits(batch) for batch in in_order(trainee.store, val["digest"], size)])
    _require_finite(logits.sum())
    labels = val["index"].to_numpy()
    return {
        "val_loss": float(losses(labels, softmax(logits)).mean()),
        "val_accuracy": float((logits.argmax(axis=1) == labels).mean()),
    }


def _is_better(row: dict[str, float], best: dict[str, float], monitor: str) -> bool:
    if monitor == "val_accuracy" and row[monitor] != best[monitor]:
        return row[monitor] > best[monitor]
    return row["val_loss"] < best["val_loss"]


def _require_finite(value: float) -> None:
    if not np.isfinite(value):
        raise PlantModelsError("The loss is no longer a number. Train again with a lower --learning-rate.")


def _announce(row: dict[str, float], epochs: int, stage_end: int) -> None:
    left = f", {duration((stage_end - row['epoch']) * row['seconds'])} left" if row["epoch"] < stage_end else ""
    log.info(
        f"Epoch {row['epoch']}/{epochs}: loss {row['loss']:.3f}, accuracy {row['accuracy']:.1%}; "
        f"validation loss {row['val_loss']:.3f}, accuracy {row['val_accuracy']:.1%} ({duration(row['seconds'])}{left})"
    )


def _values(variables: list[keras.Variable]) -> list[np.ndarray]:
    return [variable.numpy() for variable in variables]


def _assign(variables: list[keras.Variable], values: list[np.ndarray]) -> None:
    for variable, value in zip(variables, values, strict=True):
        variable.assign(value)


class _Watcher(keras.callbacks.Callback):
    """Moves the progress bar, stops at a NaN, and gives an estimate after the first few steps."""

    # The first steps include compiling.
    _TIMED_FROM, _TIMED_TO = 2, 6

    def __init__(self, advance: Callable[[int], None], epochs: range, steps: int) -> None:
        super().__init__()
        self.advance, self.epochs, self.steps = advance, epochs, steps
        self.done = 0
        self.began = 0.0

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        self.advance(1)
        self.done += 1
        if self.done == self._TIMED_FROM:
            _require_finite(float(logs["loss"]))
            self.began = time.perf_counter()
        elif self.done == self._TIMED_TO:
            _require_finite(float(logs["loss"]))
            each = (time.perf_counter() - self.began) / (self._TIMED_TO - self._TIMED_FROM)
            estimate = duration(each * self.steps * len(self.epochs))
            log.info(f"Training to the end of epoch {self.epochs.stop} will take about {estimate}.")
        elif self.done % 50 == 0:
            _require_finite(float(logs["loss"]))
