import os
import subprocess
import sys
from dataclasses import replace
from functools import partial

import keras
import numpy as np
import pandas as pd
import pytest
from conftest import CPU, FROZEN, TINY, built, picture, settings_for

import plant_models
from plant_models import PlantModelsError
from plant_models.architectures.networks import architecture_of, spec_of
from plant_models.data.batches import BatchReader, TrainingBatches, gather
from plant_models.data.cached_views import CAMERA, Views
from plant_models.data.dataset import prepare_dataset
from plant_models.data.sources import read_source
from plant_models.deploy.keras_runtime import load_model
from plant_models.settings import OPTIMIZERS
from plant_models.tasks import SingleLabel
from plant_models.training import checkpoint, frozen_features, loop, stages, steps
from plant_models.training.augmentation import DRAWS, Augment, augment
from plant_models.training.auxiliary import for_both_heads
from plant_models.training.checkpoint import Checkpoint
from plant_models.training.examples import training_examples
from plant_models.training.optimizers import make_optimizer

_MOST_STATE = {"auxiliary_classes": 4, "optimizer": "muon"}


def batches_of(leaves, settings):
    dataset = prepare_dataset(read_source(leaves / "photos"), settings.preprocessing)
    targets = SingleLabel(dataset.classes).targets(dataset.table["label"])
    digests = dataset.table["digest"].to_numpy()
    read = BatchReader(dataset.store, held_bytes=20 * 3 * settings.image_size**2)
    return TrainingBatches(read, digests, targets, 10, 1, 3, partial(augment, settings.augmentation))


@pytest.mark.parametrize(("view_repeats", "repeats"), [(None, 12), (4, 4), (100, 12)])
def test_views_weigh_as_much_as_the_photos_up_to_the_most_repeats(leaves, view_repeats, repeats):
    settings = settings_for("plantxvit", image_size=40, views=4, view_repeats=view_repeats)
    dataset = prepare_dataset(read_source(leaves / "photos"), settings.preprocessing)
    photos = dataset.table.assign(fold=0)
    examples = training_examples(Views(dataset, (CAMERA,)), photos, SingleLabel(dataset.classes), settings)
    counts = pd.Series(examples.digests).value_counts()
    assert list(counts[photos["digest"]]) == [1] * 48
    assert list(counts.drop(photos["digest"])) == [repeats] * 4


@pytest.mark.parametrize("model", ["plantxvit", "gcn"])
def test_tf_data_and_the_plain_walk_give_identical_batches(leaves, model):
    batches = batches_of(leaves, settings_for(model, image_size=40))
    for plain, piped in zip(batches.walk(range(1, 3)), batches.dataset(range(1, 3)).as_numpy_iterator(), strict=True):
        keras.tree.map_structure(np.testing.assert_array_equal, plain, piped)
    targets = [batch[1] for bundle in batches.walk(range(1, 3)) for batch in bundle]
    np.testing.assert_array_equal(targets[:10], batches.targets[np.vstack([batches.plan(1), batches.plan(2)])])
    # Some of these are held in memory by now, and the others are read again.
    np.testing.assert_equal(batches.read(batches.digests), gather(batches.read.store, batches.digests))
    assert set(batches.plan(1).ravel()) == set(range(48))
    assert not np.array_equal(batches.plan(1), batches.plan(2))


def test_a_batchs_memory_is_used_again_only_when_no_view_of_it_is_left(leaves):
    batches = batches_of(leaves, settings_for("plantxvit", image_size=40))
    read, (first, second) = batches.read, batches.digests[:2]
    view = read([first])["image"][0, 1:]
    assert not np.shares_memory(view, read([second])["image"])
    np.testing.assert_array_equal(view, read.store[first]["image"][1:])
    assert len({read([digest])["image"].ctypes.data for digest in batches.digests}) == 1


def test_batches_reach_the_device_ahead_and_in_order(leaves, monkeypatch):
    batches = batches_of(leaves, settings_for("plantxvit", image_size=40))
    monkeypatch.setattr(steps.backend, "current_device", lambda: replace(CPU, gpus=1))
    monkeypatch.setattr(steps, "_GPU", "/CPU:0")
    plain = [batch for bundle in batches.walk(range(2)) for batch in bundle]
    keras.tree.map_structure(np.testing.assert_array_equal, plain, list(steps.feed(None, batches, range(2))))


def test_augmentation_moves_pixels_as_numpy_does():
    image = np.asarray(picture(0, (20, 20)), np.float32)[None]
    draws = np.full((1, DRAWS), 0.5, np.float32)
    draws[0, :4] = 0.999, 0.9, 0, 0.1
    np.testing.assert_array_equal(Augment("flips")(image, draws), image[:, ::-1])
    np.testing.assert_array_equal(Augment("crops", 5)(image, draws), image[:, :4:-1, :15])
    draws[0, 4:8] = 1, 1, 0.9, 0
    np.testing.assert_allclose(Augment("strong")(image, draws), 0.8 * image[:, ::-1].transpose(0, 2, 1, 3), atol=1e-2)


def test_the_default_recipe_follows_the_device():
    gpu = replace(CPU, gpus=1)
    chosen = [settings_for("plantxvit", device) for device in (CPU, gpu, replace(gpu, bfloat16=True))]
    assert [(each.recipe, each.precision, each.xla) for each in chosen] == [
        ("quick", "float32", False), ("full", "mixed_float16", True), ("full", "mixed_bfloat16", True),
    ]  # fmt: skip
    paper = settings_for("plantxvit", gpu, recipe="paper", optimizer="sgd")
    assert (paper.learning_rate, paper.batch_size, paper.precision, paper.augmentation) == (1e-4, 16, "float32", "none")


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        ("resnet", {}, "Choose from plantxvit"),
        ("plantxvit", {"optimizer": "lion"}, "sgd, rmsprop"),
        ("plantxvit", {"patch_size": 10}, "from 1 to 9"),
        ("plantxvit", {"epochs": 0}, "--epochs"),
        ("plantxvit", {"learning_rate": float("nan")}, "--learning-rate must be a number"),
        ("plantxvit", {"learning_rate": 0}, "above 0"),
        ("plantxvit", {"segments": 20}, "does not apply"),
        ("gcn", {"weights": "imagenet"}, "no pretrained"),
    ],
)
def test_settings_that_cannot_work_are_refused(model, options, message):
    with pytest.raises(PlantModelsError, match=message):
        settings_for(model, **options)


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_each_optimizer_is_itself_and_pretrained_layers_move_less(name):
    settings = replace(settings_for("vgg16", optimizer=name), schedule="constant", weight_decay=0)
    new, pretrained = keras.Variable([1.0], name="new"), keras.Variable([1.0], name="old")
    optimizer = make_optimizer(settings, 0.1, 10, [pretrained])
    optimizer.apply([keras.ops.ones(1)] * 2, [new, pretrained])
    assert all(type(inner).__name__.lower().removeprefix("kernel") == name for inner in optimizer.optimizers)
    assert 1 - pretrained.numpy() == pytest.approx((1 - new.numpy()) / 10, rel=1e-3)
    assert new.numpy() < 1


def test_muon_moves_a_kernel_about_equally_in_every_direction_of_its_gradient():
    kernel = keras.Variable(np.zeros((3, 1, 8, 6), "float32"))
    gradient = np.random.default_rng(0).normal(size=(24, 6)) * [1, 1, 2, 4, 8, 16]
    optimizer = make_optimizer(settings_for("plantxvit", optimizer="muon", recipe="paper"), 1.0, 1, [])
    optimizer.apply([keras.ops.convert_to_tensor(gradient.reshape(kernel.shape), "float32")], [kernel])
    left, _, right = np.linalg.svd(gradient, full_matrices=False)
    moved = left.T @ -kernel.numpy().reshape(24, 6) @ right.T / (0.2 * 24**0.5)
    np.testing.assert_allclose(moved, np.eye(6), atol=0.35)


def test_two_heads_share_the_loss_and_only_the_first_is_scored():
    targets, own, second = np.eye(3, dtype="float32")[[0, 1]], [[0.5, 0.3, 0.2]] * 2, [[0.1, 0.8, 0.1]] * 2
    objective = for_both_heads(SingleLabel(list("abc")).objective(keras, 0))
    logits = np.log(np.hstack([own, second])).astype("float32")
    np.testing.assert_allclose(objective.loss(targets, logits), -np.log([0.5 * 0.1, 0.3 * 0.8]) / 2, rtol=1e-5)
    assert list(objective.is_right(targets, logits)) == [1, 0]


@pytest.mark.parametrize(
    ("options", "outputs"), [({}, 8), ({"tied_patches": False}, 4), ({"frozen_through": "tokens"}, 4)]
)
def test_the_second_head_is_there_only_while_its_layer_trains(leaves, options, outputs):
    settings = settings_for("plantxvit", image_size=24, blocks=1, augmentation="strong", **options)
    network, batches, (stage,) = built(settings, 4), batches_of(leaves, settings), stages.stages_of(settings)
    store, digests = batches.read.store, list(batches.digests)
    training = stages.make_training_model(network, stage, settings, store, digests, auxiliary_layer="patch_norm")
    assert training.model.output.shape[-1] == outputs and network.output.shape[-1] == 4
    assert [each.shape for each in training.auxiliary] == ([(512, 4), (4,)] if outputs == 8 else [])


def test_the_gpu_recipe_compiles_under_xla_with_mixed_precision(leaves):
    settings = settings_for("plantxvit", replace(CPU, gpus=1), image_size=24, blocks=1)
    network, batches = built(settings, 4), batches_of(leaves, settings)
    (stage,) = stages.stages_of(settings)
    store, digests = batches.read.store, list(batches.digests)
    training = stages.make_training_model(network, stage, settings, store, digests, auxiliary_layer="patch_norm")
    model = training.model
    architecture, task = architecture_of("plantxvit"), SingleLabel(list("abcd"))
    trainer = loop.Trainer(network, architecture, spec_of(architecture, settings, network), task, settings)
    trainer.compile(training, stage, batches.steps)
    assert np.isfinite(model.train_on_batch(*batches.example())[0])
    assert model.jit_compile
    assert network.get_layer("block1_conv1").compute_dtype == "float16"


@pytest.mark.parametrize(
    ("model", "options", "stop_after"),
    [
        ("gcn", {"image_size": 32, "epochs": 3, "min_steps": 1}, 2),
        ("plantxvit", FROZEN | {"image_size": 20, "blocks": 1, "epochs": 3, "unfrozen_epochs": 1} | _MOST_STATE, 1),
    ],
)
def test_an_interrupted_run_resumes_exactly(leaves, tmp_path, monkeypatch, messages, model, options, stop_after):
    def train(name):
        return plant_models.train(leaves / "photos", model, tmp_path / name, figures=False, **options)

    def save_then_stop(checkpoint, file, save=Checkpoint.save):
        save(checkpoint, file)
        if len(checkpoint.history) == stop_after:
            raise KeyboardInterrupt

    whole = train("whole")
    monkeypatch.setattr(Checkpoint, "save", save_then_stop)
    with pytest.raises(KeyboardInterrupt):
        train("resumed")
    with pytest.raises(PlantModelsError, match="has not finished"):
        plant_models.Run.open(tmp_path / "resumed")
    resumed = train("resumed")
    assert f"Resuming after epoch {stop_after}" in messages.text
    assert resumed.table("history").drop(columns="seconds").equals(whole.table("history").drop(columns="seconds"))
    assert resumed.metrics.equals(whole.metrics)


def test_a_slow_checkpoint_is_passed_over_but_ctrl_c_keeps_the_last_epoch(leaves, tmp_path, monkeypatch):
    def train(name, **options):
        options |= {"image_size": 16, "segments": 4, "width": 8, "epochs": 5, "recipe": "paper", "figures": False}
        return plant_models.train(leaves / "photos", "gcn", tmp_path / name, **options).table("history")

    def stop_in_fourth_epoch(step, logs):
        if len(pd.read_csv(file) if (file := tmp_path / "stopped/history.csv").exists() else ()) == 3:
            raise KeyboardInterrupt

    def save(state, file, save=Checkpoint.save):
        saved.append(len(state.history))
        save(state, file)

    saved = []
    monkeypatch.setattr(Checkpoint, "save", save)
    whole = train("whole")
    monkeypatch.setattr(checkpoint, "_SMALL_BYTES", 0)
    monkeypatch.setattr(checkpoint, "_WRITING_SHARE", 1e-9)
    with pytest.raises(KeyboardInterrupt):
        train("stopped", callbacks=[keras.callbacks.LambdaCallback(on_train_batch_end=stop_in_fourth_epoch)])
    assert saved == [1, 2, 3, 4, 5, 1, 3]
    assert train("stopped").drop(columns="seconds").equals(whole.drop(columns="seconds"))


def test_features_past_the_size_limit_are_computed_on_the_fly(run, leaves, tmp_path, monkeypatch, messages):
    monkeypatch.setattr(frozen_features, "MAX_FEATURE_BYTES", 0)
    uncached = plant_models.train(leaves / "photos", out=tmp_path, figures=False, **FROZEN)
    assert "not cached" in messages.text
    np.testing.assert_allclose(uncached.table("history")["loss"], run.table("history")["loss"], rtol=0.02)


def test_the_kept_model_is_the_epoch_that_validation_chose(run, graph_run):
    for each in (run, graph_run):
        history = each.table("history")
        assert history["chosen"].idxmax() == history["val_loss"].idxmin()
        assert each.table("calibration")["loss_before"][1] == pytest.approx(history["val_loss"].min(), rel=2e-3)


def test_frozen_layers_stay_and_unfrozen_gates_move(run, cbam_run):
    stem = [model.get_layer("block2_conv2").kernel for model in (load_model(run), built(run.settings, 4))]
    np.testing.assert_array_equal(*stem)
    gates = [model.get_layer("cbam1_spatial_gate") for model in (load_model(cbam_run), built(cbam_run.settings, 4))]
    assert np.any(gates[0].get_weights()[0] != gates[1].get_weights()[0])


def test_a_nan_loss_says_what_to_do(leaves, tmp_path):
    with pytest.raises(PlantModelsError, match="lower --learning-rate"):
        plant_models.train(leaves / "photos", "gcn", tmp_path, image_size=32, epochs=2, learning_rate=1e30)


def test_train_completes_on_jax_without_tensorflow(leaves, tmp_path):
    pytest.importorskip("jax")
    script = f"""
import sys
sys.modules.update(tensorflow=None, umap=None, spektral=None, tf_explain=None)
import plant_models
plant_models.train(sys.argv[1], out=sys.argv[2], **{TINY | {"recipe": "full", "image_size": 20, "blocks": 1}})
"""
    environment = os.environ | {"KERAS_BACKEND": "jax"}
    subprocess.run([sys.executable, "-c", script, leaves / "photos", tmp_path], env=environment, check=True)
    assert (tmp_path / "report.html").exists() and list(tmp_path.glob("heatmaps/class_*.png"))
    run = plant_models.Run.open(tmp_path)
    assert run.device["backend"] == "jax"
    # Validation must see each epoch's new weights, and the model must answer alike on TensorFlow.
    assert run.table("history")["val_loss"].nunique() == 2
    on_tensorflow = plant_models.evaluate(run, figures=False)
    assert on_tensorflow.loc["test", "loss"] == pytest.approx(run.metrics.loc["test", "loss"], rel=1e-3)
