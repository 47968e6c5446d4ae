"""The fit loop: an epoch, validation, a checkpoint, and again."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import keras
import numpy as np
import pandas as pd

from plant_models import backend
from plant_models.architectures.architecture import Architecture
from plant_models.console import log, progress
from plant_models.data.batches import TrainingBatches, in_order
from plant_models.data.cache import ArrayCache
from plant_models.errors import PlantModelsError
from plant_models.settings import Settings
from plant_models.spec import ModelSpec
from plant_models.tasks import Task
from plant_models.training.augmentation import augment
from plant_models.training.checkpoint import Checkpoint, State
from plant_models.training.examples import Examples
from plant_models.training.monitor import StepMonitor, announce, require_finite
from plant_models.training.optimizers import make_optimizer
from plant_models.training.stages import Stage, TrainingModel, make_training_model, stages_of

_PHOTOS_FOR_STATISTICS = 2000


@dataclass(frozen=True)
class Trainer:
    network: keras.Model
    architecture: Architecture
    spec: ModelSpec
    task: Task
    settings: Settings
    keep_last: bool = False  # in place of the epoch that validation chooses
    is_warm: bool = False  # the network has trained before, and keeps the statistics that it has

    def fit(
        self,
        store: ArrayCache,
        train: Examples,
        val: Examples | None,
        checkpoint_file: Path,
        on_history: Callable[[pd.DataFrame], None],
        callbacks: Sequence[keras.callbacks.Callback] = (),
        finish: bool = False,
    ) -> pd.DataFrame:
        """Trains the network, leaves in it the weights of the chosen epoch, and returns the history.

        With `finish` it trains no further than the checkpoint.
        """
        state = Checkpoint.load(checkpoint_file)
        if finish and not state.history:
            raise PlantModelsError("No epoch has finished yet, so there is nothing to keep. Leave --finish out.")
        for layer in self.network.layers:
            if hasattr(layer, "fit_to") and not self.is_warm:
                layer.fit_to(store[digest] for digest in train.digests[:_PHOTOS_FOR_STATISTICS])
        if state.history and not finish:
            log.info(f"Resuming after epoch {len(state.history)} of {self.settings.epochs}.")
        self.assign(state.network)

        watchers = keras.callbacks.CallbackList(list(callbacks), model=self.network, epochs=self.settings.epochs)
        self.network.stop_training = finish
        watchers.on_train_begin()
        for stage in stages_of(self.settings):
            for row in self._epochs(stage, state, store, train, val, watchers):
                state.save(checkpoint_file)
                on_history(_history(state))
                watchers.on_epoch_end(len(state.history) - 1, {name: row[name] for name in row if name != "epoch"})
        watchers.on_train_end()
        self.assign(state.best)
        return _history(state)

    def state(self) -> State:
        return _state(self.network.variables)

    def assign(self, state: State) -> None:
        _assign(self.network.variables, state)

    def compile(self, model: keras.Model, stage: Stage, steps: int) -> None:
        settings, backbone = self.settings, self.architecture.backbone
        pretrained = [layer for layer in self.network.layers if backbone and backbone.holds(layer.name)]
        gentle = [weight for layer in pretrained if self.spec.pretrained for weight in layer.trainable_weights]
        optimizer = make_optimizer(settings, stage.rate, len(stage.epochs) * steps, gentle)
        if settings.precision == "mixed_float16":
            optimizer = keras.optimizers.LossScaleOptimizer(optimizer)
        # JAX always compiles with XLA: without it, it would run one operation at a time.
        xla = settings.xla or backend.NAME == "jax"
        model.compile(optimizer, jit_compile=xla, **self.task.objective(keras, settings.label_smoothing))
        model.optimizer.build(model.trainable_variables)
        self.network.optimizer = model.optimizer  # where callbacks look for it

    def _epochs(
        self,
        stage: Stage,
        state: Checkpoint,
        store: ArrayCache,
        train: Examples,
        val: Examples | None,
        watchers: keras.callbacks.CallbackList,
    ) -> Iterator[dict[str, float]]:
        """Trains what is left of a stage. After each epoch it brings `state` up to date, and yields its row."""
        settings = self.settings
        remaining = range(max(stage.epochs.start, len(state.history)), stage.epochs.stop)
        if not remaining or self._stops(state):
            return
        digests = [*train.digests, *(val.digests if val else ())]
        training = make_training_model(self.network, stage, settings, store, digests, self.spec.patch_pixels)
        batches = TrainingBatches(
            training.store, train.digests, train.targets, settings.batch_size, settings.accumulation, settings.seed,
            partial(augment, settings.augmentation), train.weights, settings.min_steps,
        )  # fmt: skip
        self.compile(training.model, stage, batches.steps)
        if remaining.start > stage.epochs.start:
            _assign(training.model.optimizer.variables, state.optimizer)

        log.info(f"Starting epoch {remaining.start + 1}.")
        with progress("Training", len(remaining) * batches.steps) as advance:
            monitor = StepMonitor(advance, remaining, batches.steps, watchers)
            for epoch in remaining:
                began = time.perf_counter()
                watchers.on_epoch_begin(epoch)
                row = {"epoch": epoch + 1, **_train_epoch(training.model, batches, epoch, monitor)}
                row |= self._validate(training, val) if val else {}
                row["seconds"] = round(time.perf_counter() - began, 2)
                state.history.append(row)
                state.network = _state(self.network.variables, leaving_out=training.frozen)
                state.optimizer = _state(training.model.optimizer.variables)
                best = state.history[state.best_epoch - 1]
                if self.keep_last or not state.best or _is_better(row, best, settings.monitor):
                    state.best_epoch, state.best = epoch + 1, state.network
                # The first epoch includes compiling, so it says little about the rest.
                announce(row, settings.epochs, 0 if epoch == remaining.start else stage.epochs.stop)
                yield row
                if self._stops(state):
                    return

    def _stops(self, state: Checkpoint) -> bool:
        patience = self.settings.patience
        return self.network.stop_training or bool(patience and len(state.history) - state.best_epoch >= patience)

    def _validate(self, training: TrainingModel, val: Examples) -> dict[str, float]:
        batches = in_order(training.store, val.digests, self.settings.micro_batch_size)
        logits = np.concatenate([training.logits(batch) for batch in batches])
        require_finite(logits.sum())
        probabilities = self.task.probabilities(logits)
        correct = (self.task.chosen(probabilities) == val.targets).all(axis=1)
        return {
            "val_loss": float(np.average(self.task.losses(val.targets, probabilities), weights=val.weights)),
            "val_accuracy": float(np.average(correct, weights=val.weights)),
        }


def _train_epoch(model: keras.Model, batches: TrainingBatches, epoch: int, monitor: StepMonitor) -> dict[str, float]:
    data = batches.dataset(epoch) if backend.NAME == "tensorflow" else batches.walk(epoch)
    with backend.repeatable_sums():
        logs = model.fit(data, steps_per_epoch=batches.steps, shuffle=False, verbose=0, callbacks=[monitor]).history
    require_finite(logs["loss"][0])
    return {"loss": float(logs["loss"][0]), "accuracy": float(logs["accuracy"][0])}


def _history(state: Checkpoint) -> pd.DataFrame:
    history = pd.DataFrame(state.history)
    return history.assign(chosen=(history["epoch"] == state.best_epoch).astype(int))


def _is_better(row: dict[str, float], best: dict[str, float], monitor: str) -> bool:
    if monitor == "val_accuracy" and row[monitor] != best[monitor]:
        return row[monitor] > best[monitor]
    return row["val_loss"] < best["val_loss"]


def _state(variables: list[keras.Variable], leaving_out: Sequence[keras.Variable] = ()) -> State:
    skipped = set(map(id, leaving_out))
    return {place: variable.numpy() for place, variable in enumerate(variables) if id(variable) not in skipped}


def _assign(variables: list[keras.Variable], state: State) -> None:
    for place, value in state.items():
        variables[place].assign(value)
