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
from plant_models.data.cached_views import cached_views, validation_views
from plant_models.data.dataset import Dataset
from plant_models.errors import PlantModelsError
from plant_models.settings import Settings
from plant_models.spec import ModelSpec
from plant_models.tasks import Task
from plant_models.training.augmentation import augment
from plant_models.training.checkpoint import Checkpoint, State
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

    def fit(
        self,
        dataset: Dataset,
        checkpoint_file: Path,
        on_history: Callable[[pd.DataFrame], None],
        callbacks: Sequence[keras.callbacks.Callback] = (),
        finish: bool = False,
    ) -> pd.DataFrame:
        """Trains the network, leaves in it the weights that validation chose, and returns the history.

        With `finish` it trains no further than the checkpoint.
        """
        # In order of content, so that renaming files changes nothing.
        table = dataset.table.sort_values(["digest", "label"])
        train, val = (table[table["split"] == part] for part in ("train", "val"))
        if self.settings.views:
            views = cached_views(dataset, train, self.settings.views)
            # Together they weigh about as much as the photos do.
            train = pd.concat([train, *[views] * max(round(len(train) / len(views)), 1)])
        if self.settings.trains_on_views:
            # The photos alone would favour an early epoch, which has not yet learnt the views.
            val = pd.concat([val, validation_views(dataset, val)])
        state = Checkpoint.load(checkpoint_file)
        if finish and not state.history:
            raise PlantModelsError("No epoch has finished yet, so there is nothing to keep. Leave --finish out.")
        for layer in self.network.layers:
            if hasattr(layer, "fit_to"):
                layer.fit_to(dataset.store[digest] for digest in train["digest"][:_PHOTOS_FOR_STATISTICS])
        if state.history and not finish:
            log.info(f"Resuming after epoch {len(state.history)} of {self.settings.epochs}.")
        _assign(self.network.variables, state.network)

        watchers = keras.callbacks.CallbackList(list(callbacks), model=self.network, epochs=self.settings.epochs)
        self.network.stop_training = finish
        watchers.on_train_begin()
        for stage in stages_of(self.settings):
            for row in self._epochs(stage, state, dataset, train, val, watchers):
                state.save(checkpoint_file)
                on_history(_history(state))
                watchers.on_epoch_end(len(state.history) - 1, {name: row[name] for name in row if name != "epoch"})
        watchers.on_train_end()
        _assign(self.network.variables, state.best)
        return _history(state)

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
        dataset: Dataset,
        train: pd.DataFrame,
        val: pd.DataFrame,
        watchers: keras.callbacks.CallbackList,
    ) -> Iterator[dict[str, float]]:
        """Trains what is left of a stage. After each epoch it brings `state` up to date, and yields its row."""
        settings = self.settings
        remaining = range(max(stage.epochs.start, len(state.history)), stage.epochs.stop)
        if not remaining or self._stops(state):
            return
        digests = [*train["digest"], *val["digest"]]
        training = make_training_model(self.network, stage, settings, dataset.store, digests, self.spec.patch_pixels)
        batches = TrainingBatches(
            training.store, train["digest"].to_numpy(), self.task.targets(train["label"]), settings.batch_size,
            settings.accumulation, settings.seed, partial(augment, settings.augmentation), self._weights(train),
            settings.min_steps,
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
                row |= self._validate(training, val) | {"seconds": round(time.perf_counter() - began, 2)}
                state.history.append(row)
                state.network = _state(self.network.variables, leaving_out=training.frozen)
                state.optimizer = _state(training.model.optimizer.variables)
                if not state.best or _is_better(row, state.history[state.best_epoch - 1], settings.monitor):
                    state.best_epoch, state.best = epoch + 1, state.network
                # The first epoch includes compiling, so it says little about the rest.
                announce(row, settings.epochs, 0 if epoch == remaining.start else stage.epochs.stop)
                yield row
                if self._stops(state):
                    return

    def _stops(self, state: Checkpoint) -> bool:
        patience = self.settings.patience
        return self.network.stop_training or bool(patience and len(state.history) - state.best_epoch >= patience)

    def _weights(self, photos: pd.DataFrame) -> np.ndarray | None:
        return (
            self.task.balancing_weights(self.task.targets(photos["label"]))
            if self.settings.class_weight == "balanced"
            else None
        )

    def _validate(self, training: TrainingModel, val: pd.DataFrame) -> dict[str, float]:
        batches = in_order(training.store, val["digest"], self.settings.micro_batch_size)
        logits = np.concatenate([training.logits(batch) for batch in batches])
        require_finite(logits.sum())
        probabilities, weights = self.task.probabilities(logits), self._weights(val)
        return {
            "val_loss": float(
                np.average(self.task.losses(self.task.targets(val["label"]), probabilities), weights=weights)
            ),
            "val_accuracy": float(np.average(self.task.decode(probabilities) == val["label"], weights=weights)),
        }


def _train_epoch(model: keras.Model, batches: TrainingBatches, epoch: int, monitor: StepMonitor) -> dict[str, float]:
    data = batches.dataset(epoch) if backend.NAME == "tensorflow" else batches.walk(epoch)
    with backend.repeatable_sums():
        logs = model.fit(data, steps_per_epoch=batches.steps, shuffle=False, verbose=0, callbacks=[monitor]).history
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
