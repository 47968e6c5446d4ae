"""Watching a run, weighting its classes, and stopping it early."""

import shutil

import keras
import numpy as np
import pandas as pd
import pytest
from conftest import cli
from keras.callbacks import CSVLogger, EarlyStopping, LambdaCallback

import plant_models
from plant_models import PlantModelsError, Run
from plant_models.training.monitor import StepMonitor

SMALL = {"image_size": 8, "augmentation": "none", "min_steps": 1, "figures": False}
# Too low to change a float32 weight, so no epoch is better than the first.
STUCK = {"learning_rate": 1e-30, "epochs": 6}


def linear(class_count, image_size):
    return keras.Sequential(
        [keras.layers.Rescaling(1 / 255), keras.layers.GlobalAveragePooling2D(), keras.layers.Dense(class_count)]
    )


def test_patience_stops_a_run_that_does_not_improve(leaves, tmp_path):
    flags = "--model gcn --recipe paper --image-size 16 --segments 4 --epochs 6 --learning-rate 1e-30 --no-figures"
    cli("train", leaves / "photos", *flags.split(), "--patience", 2, "--tensorboard", "--out", tmp_path)
    run = Run.open(tmp_path)
    assert list(run.table("history")["chosen"]) == [1, 0, 0] and "stopped after 3 of 6" in run.notes[-1]

    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    for part in ("train", "validation"):
        events = EventAccumulator(str(tmp_path / "tensorboard" / part)).Reload().Tensors("epoch_loss")
        assert [event.step for event in events] == [0, 1, 2]


def test_kerass_callbacks_see_every_step_and_may_stop_the_run(leaves, tmp_path):
    steps = []
    counter = LambdaCallback(on_train_batch_end=lambda step, logs: steps.append(step))
    callbacks = [EarlyStopping(patience=1), CSVLogger(tmp_path / "log.csv"), counter]
    run = plant_models.train(leaves / "photos", linear, tmp_path / "run", callbacks=callbacks, **SMALL, **STUCK)
    history = run.table("history")
    assert len(history) == 2 and steps == [*range(-(-run.metrics["n"]["train"] // 16))] * 2
    np.testing.assert_allclose(pd.read_csv(tmp_path / "log.csv")["val_loss"], history["val_loss"], rtol=1e-4)


def test_only_callbacks_with_a_hook_for_batches_make_a_step_wait_for_its_logs():
    class Older(keras.callbacks.Callback):
        def on_batch_end(self, batch, logs=None):
            pass

    watching = [Older(), LambdaCallback(on_train_batch_begin=print), keras.callbacks.TerminateOnNaN()]
    others = [EarlyStopping(), LambdaCallback(on_epoch_end=print)]
    assert StepMonitor(print, range(1), 1, others + watching).callbacks == watching


def test_history_grows_and_a_stopped_run_is_finished_at_its_best_epoch(leaves, tmp_path):
    def train(**options):
        return plant_models.train(leaves / "photos", linear, tmp_path / "run", epochs=9, **SMALL, **options)

    def spoil(epoch, logs):
        if epoch == 2:
            watcher.model.weights[-1].assign([9.0, 0, 0, 0])

    def read_and_stop(epoch, logs):
        rows.append(len(pd.read_csv(tmp_path / "run/history.csv")))
        if epoch == 2:
            raise KeyboardInterrupt

    rows, watcher = [], LambdaCallback(on_epoch_begin=spoil, on_epoch_end=read_and_stop)
    with pytest.raises(PlantModelsError, match="no stopped run"):
        train(finish=True)
    with pytest.raises(KeyboardInterrupt):
        train(callbacks=[watcher])
    run = train(finish=True)
    losses = run.table("history")["val_loss"]
    assert rows == [1, 2, 3] and len(losses) == 3 and losses[2] > 2 * losses.min()
    assert run.table("calibration")["loss_before"][1] == pytest.approx(losses.min(), rel=2e-3)
    assert train() == run


def test_balanced_weights_give_a_rare_class_an_equal_share(leaves, tmp_path):
    """A network that sees nothing can learn only the classes' shares."""

    def blind(class_count, image_size):
        return keras.Sequential([keras.layers.Rescaling(0.0), linear(class_count, image_size)])

    for label, folder in (("healthy", "common"), ("scab", "common"), ("multiple_diseases", "common"), ("rust", "rare")):
        shutil.copytree(leaves / "photos" / label, tmp_path / "photos" / folder, dirs_exist_ok=True)
    shares = {}
    for weight in ("none", "balanced"):
        options = SMALL | {"class_weight": weight, "epochs": 6, "learning_rate": 0.1, "batch_size": 8}
        # Starts between the two answers.
        start = LambdaCallback(on_train_begin=lambda logs: start.model.weights[-1].assign([0.25, -0.25]))  # noqa: B023
        run = plant_models.train(tmp_path / "photos", blind, tmp_path / weight, callbacks=[start], **options)
        shares[weight] = keras.ops.softmax(plant_models.load_model(run).weights[-1])[1]
    assert shares["none"] < 0.33 and abs(shares["balanced"] - 0.5) < 0.06
