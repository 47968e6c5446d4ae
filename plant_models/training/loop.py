"""The fit loop: an epoch, validation, a checkpoint, and again."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import keras
import numpy as np
import pandas as pd

from plant_models import backend
from plant_models.architectures.architecture import Architecture
from plant_models.console import log, progress
from plant_models.data.batches import BatchReader, TrainingBatches, in_order
from plant_models.data.cache import ArrayCache
from plant_models.errors import PlantModelsError
from plant_models.settings import Settings
from plant_models.spec import ModelSpec
from plant_models.tasks import Task
from plant_models.training.augmentation import augment
from plant_models.training.auxiliary import for_both_heads
from plant_models.training.checkpoint import Checkpoint, CheckpointWriter, State
from plant_models.training.examples import Examples
from plant_models.training.monitor import StepMonitor, announce, require_finite
from plant_models.training.optimizers import make_optimizer
from plant_models.training.stages import Stage, TrainingModel, make_training_model, stages_of
from plant_models.training.steps import feed, make_step, train_epoch

_PHOTOS_FOR_STATISTICS = 2000
# How much of the examples is kept in memory. The rest is read at each step, which beside a CPU's step costs little.
_HELD_BYTES, _HELD_BYTES_FOR_A_GPU = 256 * 2**20, 4 * 2**30


@dataclass(frozen=True)
class Trainer:
    network: keras.Model
    architecture: Architecture
    spec: ModelSpec
    task: Task
    settings: Settings
    keep_last: bool = False  # in place of the epoch that validation chooses
    is_warm: bool = False  # the network has trained before, and keeps the statistics that it has
    # The latest compiled model, with its optimizer's first state, by all that the compiled step depends on.
    compiled: dict[object, tuple[TrainingModel, State]] = field(default_factory=dict)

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
        with CheckpointWriter(checkpoint_file) as writer:
            for stage in stages_of(self.settings):
                for state in self._epochs(stage, state, store, train, val, watchers):  # noqa: B020
                    writer.offer(state)
                    on_history(_history(state))
                    logs = {name: value for name, value in state.history[-1].items() if name != "epoch"}
                    watchers.on_epoch_end(len(state.history) - 1, logs)
        watchers.on_train_end()
        self.assign(state.best)
        return _history(state)

    def state(self) -> State:
        return {place: variable.numpy() for place, variable in enumerate(self.network.variables)}

    def assign(self, state: State) -> None:
        _assign(self.network.variables, state)

    def compile(self, training: TrainingModel, stage: Stage, steps: int) -> None:
        model, settings, backbone = training.model, self.settings, self.architecture.backbone
        pretrained = [layer for layer in self.network.layers if backbone and backbone.holds(layer.name)]
        gentle = [weight for layer in pretrained if self.spec.pretrained for weight in layer.trainable_weights]
        optimizer = make_optimizer(settings, stage.rate, len(stage.epochs) * steps, gentle)
        if settings.precision == "mixed_float16":
            optimizer = keras.optimizers.LossScaleOptimizer(optimizer)
        # JAX always compiles with XLA: without it, it would run one operation at a time.
        xla = settings.xla or backend.NAME == "jax"
        objective = self.task.objective(keras, settings.label_smoothing)
        objective = for_both_heads(objective) if training.auxiliary else objective
        accuracy = keras.metrics.MeanMetricWrapper(objective.is_right, "accuracy")
        model.compile(optimizer, objective.loss, metrics=[accuracy], jit_compile=xla)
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
    ) -> Iterator[Checkpoint]:
        """Trains what is left of a stage, and yields the state after each epoch."""
        settings = self.settings
        remaining = range(max(stage.epochs.start, len(state.history)), stage.epochs.stop)
        if not remaining or self._stops(state):
            return
        digests = [*train.digests, *(val.digests if val else ())]
        has_many = settings.auxiliary_classes and self.task.output_count >= settings.auxiliary_classes
        auxiliary = self.architecture.auxiliary_layer if has_many else None
        training = make_training_model(self.network, stage, settings, store, digests, self.spec.patch_pixels, auxiliary)
        batches = TrainingBatches(
            BatchReader(training.store, _HELD_BYTES_FOR_A_GPU if backend.current_device().gpus else _HELD_BYTES),
            train.digests, train.targets, settings.batch_size, settings.accumulation, settings.seed,
            partial(augment, settings.augmentation), train.weights, settings.min_steps,
        )  # fmt: skip
        if watchers.callbacks:  # they may have changed the network
            self.compiled.clear()
        training = self._with_step(training, stage, batches)
        model = training.model
        if remaining.start > stage.epochs.start:
            _assign(training.scaffolding, state.optimizer)

        log.info(f"Starting epoch {remaining.start + 1}.")
        with (
            progress("Training", len(remaining) * batches.steps) as advance,
            closing(feed(model, batches, remaining)) as stream,
        ):
            monitor = StepMonitor(advance, remaining, batches.steps, watchers.callbacks)
            for epoch in remaining:
                began = time.perf_counter()
                watchers.on_epoch_begin(epoch)
                logs = train_epoch(model, stream, batches.steps, monitor)
                require_finite(logs["loss"])
                row = {"epoch": epoch + 1, "loss": logs["loss"], "accuracy": logs["accuracy"]}
                row |= self._validate(training, val) if val else {}
                row["seconds"] = round(time.perf_counter() - began, 2)
                state = self._after(state, row, training)
                # The first epoch includes compiling, so it says little about the rest.
                announce(row, settings.epochs, 0 if epoch == remaining.start else stage.epochs.stop)
                yield state
                if self._stops(state):
                    return

    def _with_step(self, training: TrainingModel, stage: Stage, batches: TrainingBatches) -> TrainingModel:
        """`training`, ready to step. The folds of a cross-validation share one, and so trace it once."""
        key = stage, training.store.folder, batches.steps, batches.weights is None
        if key in self.compiled:
            training, first = self.compiled[key]
            for place, variable in enumerate(training.scaffolding):
                variable.assign(first.get(place, keras.ops.zeros(variable.shape, variable.dtype)))
            return training
        self.compiled.clear()
        self.compile(training, stage, batches.steps)
        make_step(training.model, batches)
        values = enumerate(variable.numpy() for variable in training.scaffolding)
        self.compiled[key] = training, {place: value for place, value in values if value.any()}
        return training

    def _after(self, state: Checkpoint, row: dict[str, float], training: TrainingModel) -> Checkpoint:
        history, network = [*state.history, row], _snapshot(self.network.variables, leaving_out=training.frozen)
        optimizer = _snapshot(training.scaffolding)
        if self.keep_last or not state.best or _is_better(row, history[state.best_epoch - 1], self.settings.monitor):
            return Checkpoint(history, len(history), network, optimizer, network)
        return Checkpoint(history, state.best_epoch, network, optimizer, state.best)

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


def _history(state: Checkpoint) -> pd.DataFrame:
    history = pd.DataFrame(state.history)
    return history.assign(chosen=(history["epoch"] == state.best_epoch).astype(int))


def _is_better(row: dict[str, float], best: dict[str, float], monitor: str) -> bool:
    if monitor == "val_accuracy" and row[monitor] != best[monitor]:
        return row[monitor] > best[monitor]
    return row["val_loss"] < best["val_loss"]


def _snapshot(variables: list[keras.Variable], leaving_out: Sequence[keras.Variable] = ()) -> State:
    """Copies that stay on the device until a checkpoint is written."""
    skipped = set(map(id, leaving_out))
    return {place: keras.ops.copy(variable) for place, variable in enumerate(variables) if id(variable) not in skipped}


def _assign(variables: list[keras.Variable], state: State) -> None:
    for place, value in state.items():
        variables[place].assign(value)
