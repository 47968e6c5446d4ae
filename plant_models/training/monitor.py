"""Watching a run as it trains: progress, estimates, a loss that is no number, and the user's own callbacks."""

import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import keras
import numpy as np

from plant_models.console import duration, log
from plant_models.errors import PlantModelsError

_STEP_HOOKS = ("on_train_batch_begin", "on_train_batch_end", "on_batch_begin", "on_batch_end")


def require_finite(value: float) -> None:
    if not np.isfinite(value):
        raise PlantModelsError("The loss is no longer a number. Train again with a lower --learning-rate.")


def announce(row: dict[str, float], epochs: int, stage_end: int) -> None:
    left = f", {duration((stage_end - row['epoch']) * row['seconds'])} left" if row["epoch"] < stage_end else ""
    val = f"; validation loss {row['val_loss']:.3f}, accuracy {row['val_accuracy']:.1%}" if "val_loss" in row else ""
    log.info(
        f"Epoch {row['epoch']}/{epochs}: loss {row['loss']:.3f}, accuracy {row['accuracy']:.1%}{val} "
        f"({duration(row['seconds'])}{left})"
    )


class StepMonitor:
    """Moves the progress bar, stops at a NaN, gives an early estimate, and passes each step on to `callbacks`.

    Reading a step's logs waits for the device, so it reads only a few unless a callback watches the steps.
    """

    # The first steps include compiling.
    _TIMED_FROM, _TIMED_TO = 2, 6

    def __init__(
        self, advance: Callable[[int], None], epochs: range, steps: int, callbacks: Sequence[keras.callbacks.Callback]
    ) -> None:
        self.advance, self.epochs, self.steps = advance, epochs, steps
        self.callbacks = [callback for callback in callbacks if _watches_steps(callback)]
        self.done = 0
        self.began = 0.0

    def before(self, step: int) -> None:
        for callback in self.callbacks:
            callback.on_train_batch_begin(step, {})

    def after(self, step: int, logs: Mapping[str, Any]) -> None:
        if self.callbacks:
            logs = {name: float(value) for name, value in logs.items()}
        for callback in self.callbacks:
            callback.on_train_batch_end(step, logs)
        self.advance(1)
        self.done += 1
        if self.done in (self._TIMED_FROM, self._TIMED_TO) or self.done % 50 == 0:
            require_finite(float(logs["loss"]))
        if self.done == self._TIMED_FROM:
            self.began = time.perf_counter()
        elif self.done == self._TIMED_TO:
            each = (time.perf_counter() - self.began) / (self._TIMED_TO - self._TIMED_FROM)
            estimate = duration(each * self.steps * len(self.epochs))
            log.info(f"Training to the end of epoch {self.epochs.stop} will take about {estimate}.")


def _watches_steps(callback: keras.callbacks.Callback) -> bool:
    """A `LambdaCallback` keeps its hooks on the instance."""
    return any(
        hook in vars(callback) or getattr(type(callback), hook) is not getattr(keras.callbacks.Callback, hook)
        for hook in _STEP_HOOKS
    )
