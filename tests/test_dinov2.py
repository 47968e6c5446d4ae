import subprocess
import sys

import keras
import numpy as np
import pytest
from conftest import REPOSITORY, probabilities
from scipy.special import softmax

import plant_models
from plant_models import PlantModelsError
from plant_models.architectures.dinov2 import PatchScores, dinov2
from plant_models.class_roles import crops_of, healthy_classes
from plant_models.data.photos import read_photo
from plant_models.data.preprocessing import resize
from plant_models.data.sample import draw_leaf
from plant_models.data.views import camera_view, field_view, plant_mask
from plant_models.errors import WeightsUnavailable
from plant_models.evaluation.calibration import Calibration

SMALL = {"backbone": "small", "image_size": 112, "blocks": 3}


@pytest.fixture(scope="module")
def dino_run(leaves, tmp_path_factory):
    options = SMALL | {"epochs": 2, "min_steps": 30, "views": 24, "precision": "float32", "figures": False}
    try:
        return plant_models.train(leaves / "photos", "dinov2", tmp_path_factory.mktemp("dino"), **options)
    except WeightsUnavailable as error:
        pytest.skip(str(error))


def test_its_tokens_are_the_publishers():
    try:
        model = plant_models.build_model("dinov2", 2, backbone="small", image_size=70)
    except WeightsUnavailable as error:
        pytest.skip(str(error))
    with np.load(REPOSITORY / "tests/reference/dinov2.npz") as published:
        tokens = keras.Model(model.input, model.get_layer("tokens").output)(published["image"])
        np.testing.assert_allclose(np.asarray(tokens)[..., ::16], published["small"], atol=2e-4)


def test_it_learns_and_its_cached_scores_are_the_whole_networks(dino_run, leaves):
    assert dino_run.metrics.loc["train", "accuracy"] > 0.6
    table = plant_models.predict(dino_run, leaves / "photos")
    np.testing.assert_allclose(probabilities(table), probabilities(dino_run.table("predictions")), atol=0.01)


@pytest.mark.parametrize("format", ["savedmodel", "litert", "onnx"])
def test_every_export_gives_the_evidence_that_its_answer_is_pooled_from(dino_run, leaves, tmp_path, format):
    made = plant_models.export(dino_run, format, tmp_path / "model")
    pixels = resize(read_photo(leaves / "photos/rust/leaf_00002.jpg"), 112)
    answers = plant_models.Predictor.open(made.path).answer({"image": pixels[None]})
    assert answers["evidence"].shape == (1, 8, 8, 4)
    ranked = -np.sort(-answers["evidence"].reshape(64, 4), axis=0)
    logits = np.mean([ranked[:best].mean(axis=0) for best in (1, 4, 16)], axis=0)
    assert logits[dino_run.classes.index("healthy")] == 0
    expected = softmax(logits / Calibration.of(dino_run).temperature)
    np.testing.assert_allclose(answers["probabilities"][0], expected, atol=1e-4)


def test_its_default_heatmap_is_the_evidence(dino_run, leaves, tmp_path):
    photo = leaves / "photos/rust/leaf_00002.jpg"
    table = plant_models.explain(dino_run, photo, tmp_path, target="rust", raw=True)
    assert list(table["method"]) == ["evidence"]
    model = plant_models.load_model(dino_run)
    evidence = keras.Model(model.input, model.get_layer("evidence").output)(resize(read_photo(photo), 112)[None])
    heat = np.load(tmp_path / "leaf_00002_evidence.npy")
    # At the picture's corners, enlarging a grid repeats its corner cells.
    corners = np.asarray(evidence)[0, [0, 7, 56, 63], dino_run.classes.index("rust")]
    np.testing.assert_allclose(heat[[0, 0, -1, -1], [0, -1, 0, -1]], corners, atol=1e-4)
    assert plant_models.explain(dino_run, photo, tmp_path, "gradcam")["status"][0] == "ok"


def test_its_model_file_opens_in_keras_alone(dino_run):
    script = "import sys; sys.modules['plant_models'] = None; import keras; keras.saving.load_model(sys.argv[1])"
    subprocess.run([sys.executable, "-c", script, dino_run.model_file], check=True, capture_output=True)


def test_only_training_mixes_the_photos_of_a_batch():
    tokens, layer = np.random.default_rng(0).normal(size=(3, 5, 6)).astype(np.float32), PatchScores(2, noise=60)
    mixed, plain = layer(tokens, training=True), np.asarray(layer(tokens))
    kernel, bias, mean, variance, _ = layer.get_weights()
    np.testing.assert_allclose(
        plain, 0.035 * (tokens[:, 1:] - mean) / np.sqrt(variance + 1e-3) @ kernel + bias, atol=1e-8
    )
    np.testing.assert_allclose(mixed[0], plain[0] + 60 / 150 * (plain[2] - plain[1]).mean(axis=0), atol=1e-8)


@pytest.mark.parametrize(
    ("classes", "with_patches", "crops"),
    [
        (["rust", "scab"], [1, 1], [[0, 0]]),
        (["corn healthy", "corn rust", "pea healthy"], [0, 1, 0], [[1, 1, 0], [0, 0, 1]]),
    ],
)
def test_it_works_with_no_healthy_class_or_several(classes, with_patches, crops):
    model = dinov2(len(classes), 28, "small", 1, class_names=classes)
    assert model.get_layer("evidence").scale == with_patches
    assert model.get_layer("classes_of_crop").get_weights()[0].tolist() == crops


def test_healthy_classes_are_found_by_name_or_given():
    healthy = ["Corn___healthy", "HealthyLeaf", "Hoja sana", "saudável", "健康", "No disease", "gesund"]
    others = ["unhealthy", "non-healthy", "Not healthy", "不健康", "rust", "abnormal", "sanguinea"]
    assert healthy_classes(healthy + others) == healthy
    assert healthy_classes(["afya", "kutu", "a, b"], "Afya") == ["afya"]
    assert healthy_classes(["afya", "kutu", "a, b"], "a, b") == ["a, b"]
    assert healthy_classes(["healthy", "rust"], "none") == []
    with pytest.raises(PlantModelsError, match="--healthy names 'fine'"):
        healthy_classes(["afya", "kutu"], "afya,fine")


def test_a_disease_joins_the_healthy_class_of_its_crop():
    classes = ["Corn_(maize)___healthy", "Corn_(maize)___Common_rust_", "Pepper,_bell___healthy", "Orange___greening"]
    corn, rust, pepper, orange = crops_of(classes, healthy_classes(classes))
    assert corn == rust and len({corn, pepper, orange}) == 3


def test_a_view_keeps_the_leaf_and_replaces_a_plain_ground():
    photo, mask = (
        resize(keras.utils.array_to_img(each, scale=False), 224) for each in draw_leaf("rust", np.random.default_rng(0))
    )
    leaf = mask.max(axis=-1) > 127
    photo = np.where(leaf[..., None], photo, np.uint8([255, 0, 255]))
    assert ((plant_mask(photo) > 0) == leaf).mean() > 0.98
    for view, keeps_ground in ((field_view, False), (camera_view, True)):
        altered = view(photo, np.random.default_rng(1))
        np.testing.assert_array_equal(altered, view(photo, np.random.default_rng(1)))
        magenta = np.minimum(altered[..., 0], altered[..., 2]).astype(int) - altered[..., 1] > 80
        assert altered.shape == photo.shape and (magenta.mean() > 0.1) == keeps_ground


def test_the_full_recipe_moves_the_backbone_gently(leaves, tmp_path):
    options = {"image_size": 28, "blocks": 1, "epochs": 1, "min_steps": 1, "precision": "float32", "figures": False}
    try:
        run = plant_models.train(leaves / "photos", "dinov2", tmp_path, recipe="full", **SMALL | options)
    except WeightsUnavailable as error:
        pytest.skip(str(error))
    models = (
        plant_models.load_model(run),
        plant_models.build_model("dinov2", 4, backbone="small", image_size=28, blocks=1),
    )
    after, before = (model.get_layer("vit1_mlp1").kernel.numpy() for model in models)
    assert 0 < np.abs(after - before).max() < 1e-4
