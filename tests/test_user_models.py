"""A user's own network, through every command."""

import shutil
from functools import partial

import keras
import numpy as np
import pandas as pd
import pytest
from conftest import cli, command, picture, probabilities, settings_for

import plant_models
from plant_models import PlantModelsError, Run
from plant_models.architectures.networks import architecture_of, build_network, spec_of, with_features
from plant_models.explanations.explainer import ExplainedModel
from plant_models.explanations.methods import METHODS, explainers, fitting_methods

SMALL = ("--image-size", 16, "--epochs", 1, "--augmentation", "none")
NETWORKS = """
from pathlib import Path

import keras
from keras import layers

Path(__file__).with_suffix(".imported").touch()


class Doubled(keras.Layer):
    def call(self, x):
        return 2 * x


def plain(class_count, image_size, width=4):
    return keras.Sequential([
        layers.Rescaling(1 / 255),
        layers.Conv2D(width, 3, activation="relu", name="conv"),
        layers.GlobalAveragePooling2D(),
        layers.Dense(class_count),
    ])


def custom(class_count, image_size):
    return keras.Sequential([Doubled(), plain(class_count, image_size)])
"""
IMAGES = np.stack([np.asarray(picture(seed, (32, 32))) for seed in range(4)])


def network_file(folder):
    (folder / "net.py").write_text(NETWORKS)
    return folder / "net.py"


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    return network_file(tmp_path_factory.mktemp("code"))


@pytest.fixture(scope="module")
def own_run(file, leaves, tmp_path_factory):
    out = tmp_path_factory.mktemp("own")
    cli("train", leaves / "photos", "--model", f"{file}:plain", "--out", out, "--no-figures", *SMALL)
    return Run.open(out)


def built_from(build, class_count, **options):
    settings = settings_for(build, **options)
    return settings, build_network(architecture_of(build), settings, class_count)


def with_head(x, class_count):
    return keras.layers.Dense(class_count)(keras.layers.GlobalAveragePooling2D()(x))


def test_a_builder_may_be_annotated_with_names_that_only_a_type_checker_knows():
    def annotated(class_count: int, image_size: Pixels, width: int = 3) -> Network:  # noqa: F821
        return keras.Sequential([keras.layers.GlobalAveragePooling2D(), keras.layers.Dense(class_count)])

    assert architecture_of(annotated).arguments["width"] == 3


def nested(class_count, image_size):
    base = keras.applications.MobileNet((image_size, image_size, 3), 0.25, include_top=False, weights=None)
    base = keras.Model(base.input, base.get_layer("conv_pw_2_relu").output)
    image = keras.Input((image_size, image_size, 3))
    return keras.Model(image, with_head(base(keras.applications.mobilenet.preprocess_input(image)), class_count))


def with_operators(class_count, image_size):
    image = keras.Input((image_size, image_size, 3))
    x = keras.layers.Conv2D(4, 3, activation="gelu")(image / 255)
    return keras.Model(image, with_head(x + keras.layers.Conv2D(4, 1, name="branch")(x), class_count))


def augmenting(classes, side):
    layers = [keras.layers.RandomBrightness(0.5), keras.layers.Conv2D(4, 3, name="conv"), keras.layers.Flatten()]
    return keras.Sequential([keras.Input((side, side, 3)), *layers, keras.layers.Dense(classes)])


class Subclassed(keras.Model):
    def __init__(self, class_count, image_size, activation=None, **kwargs):
        super().__init__(**kwargs)
        self.dense = keras.layers.Dense(class_count, activation)

    def get_config(self):
        return super().get_config() | {"class_count": self.dense.units, "image_size": None}

    def call(self, x):
        return self.dense(keras.ops.mean(x, (1, 2)) / 255)


def ending_in(*layers):
    return lambda count, size: keras.Sequential([keras.layers.Flatten(), keras.layers.Dense(count), *layers])


def test_a_file_goes_through_evaluate_predict_and_explain(own_run, leaves, tmp_path):
    assert (own_run.settings.model, own_run.spec.heatmap_layer) == ("net.py:plain", "conv")
    cli("evaluate", own_run.folder, "--out", tmp_path / "scores", "--no-figures", "--no-robustness")
    assert pd.read_csv(tmp_path / "scores/metrics.csv")["loss"][0] == pytest.approx(
        own_run.metrics["loss"]["test"], 1e-3
    )
    cli("predict", own_run.folder, leaves / "photos", "--csv", tmp_path / "answers.csv")
    stored = probabilities(own_run.table("predictions"))
    np.testing.assert_allclose(probabilities(pd.read_csv(tmp_path / "answers.csv")), stored, atol=1e-4)
    cli("explain", own_run.folder, leaves / "photos/rust/leaf_00002.jpg", "--method", "all", "--out", tmp_path / "maps")
    assert set(pd.read_csv(tmp_path / "maps/heatmaps.csv")["method"]) == METHODS.keys() - {"attention", "evidence"}


@pytest.mark.parametrize("format", ["savedmodel", "litert", "onnx"])
def test_a_function_with_operators_is_exported(operator_run, format):
    assert plant_models.export(operator_run, format).largest_difference < 1e-4


@pytest.fixture(scope="module")
def operator_run(leaves, tmp_path_factory):
    options = {"image_size": 16, "epochs": 1, "figures": False}
    return plant_models.train(leaves / "photos", with_operators, tmp_path_factory.mktemp("operators"), **options)


@pytest.mark.parametrize(
    ("build", "heatmap_layer"),
    [(nested, "conv_pw_2_relu"), (with_operators, "branch"), (augmenting, "conv"), (Subclassed, None)],
)
def test_any_kind_of_model_gives_its_own_logits_and_a_heatmap(build, heatmap_layer):
    settings, network = built_from(build, 3, image_size=32)
    spec = spec_of(architecture_of(build), settings, network)
    assert spec.heatmap_layer == heatmap_layer
    model = ExplainedModel(network, spec, settings.preprocessing)
    for logits in (with_features(network, spec)({"image": IMAGES})["logits"], model.logits_of(IMAGES)):
        np.testing.assert_allclose(logits, network(IMAGES, training=False), rtol=1e-4, atol=1e-4)
    assert spec.default_method in fitting_methods(model) and "lrp-epsilon-plus" not in fitting_methods(model)
    maps = explainers(model, [spec.default_method])({"image": IMAGES[:1]}).maps[spec.default_method]
    assert maps.shape == (1, 32, 32) and np.isfinite(maps).all()


def test_random_layers_act_in_training_only(leaves, tmp_path):
    options = {"image_size": 8, "epochs": 2, "augmentation": "none", "learning_rate": 1e-30, "batch_size": 4}
    run = plant_models.train(leaves / "photos", augmenting, tmp_path, figures=False, **options)
    history, scored = run.table("history"), run.table("calibration")["loss_before"][1]
    assert list(history["val_loss"]) == pytest.approx([scored] * 2, rel=1e-3)
    model = plant_models.load_model(run)
    assert not np.allclose(*(model(IMAGES[:, :8, :8], training=True) for _ in range(2)))


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (ending_in(keras.layers.Softmax()), "ends in a softmax"),
        (partial(Subclassed, activation="softmax"), "ends in a softmax"),
        (ending_in(keras.layers.Lambda(lambda x: x)), "Lambda.*Write a subclass of keras.Layer"),
        (ending_in(keras.layers.Dense(7)), "not 3 logits"),
        (lambda count, size: None, "returned NoneType"),
        (lambda count, size: 1 / 0, r"line \d+ of test_user_models.py: ZeroDivisionError"),
        (lambda count: None, "takes 1 positional argument"),
    ],
)
def test_a_network_that_cannot_work_is_refused_before_training(build, message):
    with pytest.raises(PlantModelsError, match=f"(?s){message}"):
        built_from(build, 3, image_size=8)


def test_a_wrong_file_or_function_is_named(file, tmp_path):
    (tmp_path / "broken.py").write_text("import keras\nimport no_such_package\n")
    for model, message in (
        (f"{tmp_path}/gone.py:plain", "gone.py does not exist"),
        (f"{file}:other", "no function 'other'"),
        (str(file), "FILE.py:FUNCTION"),
        (f"{tmp_path}/broken.py:plain", "line 2 of broken.py"),
    ):
        with pytest.raises(PlantModelsError, match=message):
            architecture_of(model)
    with pytest.raises(PlantModelsError, match="gone.py does not exist"):
        plant_models.register_layers(tmp_path / "gone.py")


def test_a_builders_own_arguments_keep_their_defaults():
    def build(class_count, image_size, weights=None, blocks=(2, 2), width=4):
        seen.append((weights, blocks, width))
        return with_operators(class_count, image_size)

    seen = []
    settings, _ = built_from(build, 3, image_size=8, width=6)
    assert seen == [(None, (2, 2), 6)] and settings.blocks is None
    with pytest.raises(PlantModelsError, match="heads does not apply"):
        settings_for(build, heads=2)


def test_a_network_that_litert_cannot_run_predicts_quietly_and_is_not_exported(leaves, tmp_path, capfd):
    import tensorflow as tf

    class Patches(keras.Layer):
        def call(self, x):
            return tf.image.extract_patches(x / 255, [1, 4, 4, 1], [1, 4, 4, 1], [1, 1, 1, 1], "VALID")

    def build(class_count, image_size):
        return keras.Sequential([Patches(), keras.layers.Flatten(), keras.layers.Dense(class_count)])

    options = {"image_size": 8, "epochs": 1, "augmentation": "none", "figures": False}
    run = plant_models.train(leaves / "photos", build, tmp_path, **options)
    capfd.readouterr()
    answers = plant_models.predict(run, leaves / "photos")
    np.testing.assert_allclose(probabilities(answers), probabilities(run.table("predictions")), atol=1e-4)
    with pytest.raises(PlantModelsError, match="(?s)ExtractImagePatches.*--format savedmodel"):
        plant_models.export(run, "litert")
    assert capfd.readouterr().err == ""


def test_a_run_with_a_custom_layer_asks_for_its_file_again(leaves, tmp_path, monkeypatch):
    file, out, photo = network_file(tmp_path), tmp_path / "run", leaves / "photos/rust/leaf_00002.jpg"
    cli("train", leaves / "photos", "--model", f"{file}:custom", "--out", out, "--no-figures", *SMALL)
    (mark := tmp_path / "net.imported").unlink()
    monkeypatch.chdir(tmp_path)  # where Python would find the file
    refused = command("predict", out, photo)
    assert refused.returncode == 1 and "--model FILE.py:FUNCTION (it was trained with net.py:custom)" in refused.stderr
    assert "Traceback" not in refused.stderr and not mark.exists()
    assert command("predict", out, photo, "--model", "net.py:custom").returncode == 0

    del keras.saving.get_custom_objects()["Doubled"]
    with pytest.raises(PlantModelsError, match="register_layers"):
        plant_models.load_model(out)
    plant_models.register_layers(file)
    assert plant_models.load_model(out).output_shape == (None, 4)


def test_a_config_never_imports_the_file(own_run, leaves, tmp_path, monkeypatch):
    network_file(tmp_path)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.toml").write_text('model = "net.py:plain"')
    for config in ("mine.toml", own_run.folder / "config.json"):
        for name in ("train", "sweep"):
            with pytest.raises(PlantModelsError, match="never runs code"):
                cli(name, leaves / "photos", "--config", config, "--out", "out")
    assert plant_models.load_model(own_run).output_shape == (None, 4)
    assert not (tmp_path / "net.imported").exists()


def test_an_edited_file_is_noticed(own_run, leaves, tmp_path):
    file, out = network_file(tmp_path), shutil.copytree(own_run.folder, tmp_path / "run")
    train = partial(cli, "train", leaves / "photos", "--model", f"{file}:plain", "--out", out, "--no-figures", *SMALL)
    train()
    file.write_text(NETWORKS.replace("relu", "tanh"))
    with pytest.raises(PlantModelsError, match="the code of your network has changed"):
        train()


def test_a_sweep_varies_a_builders_argument_and_notices_an_edit(leaves, tmp_path):
    file, out = network_file(tmp_path), tmp_path / "sweep"
    arguments = "--model", f"{file}:plain", "--vary", "width=2,3", "--seeds", 1, "--out", out
    cli("sweep", leaves / "photos", *arguments, *SMALL)
    models = [plant_models.load_model(out / f"runs/net-plain_width-{width}_seed-0") for width in (2, 3)]
    assert [model.get_weights()[0].shape[-1] for model in models] == [2, 3]
    file.write_text(NETWORKS.replace("relu", "tanh"))
    with pytest.raises(PlantModelsError, match="code of net.py:plain has changed"):
        cli("sweep", leaves / "photos", *arguments, *SMALL)
