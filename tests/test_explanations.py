import shutil
from dataclasses import dataclass, replace

import cv2
import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from conftest import built, explained, picture, settings_for
from keras import layers
from PIL import Image
from tf_explain.core import GradCAM

import plant_models
from plant_models import PlantModelsError
from plant_models.data.batches import collate
from plant_models.data.preprocessing import prepare
from plant_models.data.sample import draw_leaf
from plant_models.deploy.keras_runtime import load_model
from plant_models.explanations import gradients, scores
from plant_models.explanations.controls import CONTROLS
from plant_models.explanations.masks import read_mask
from plant_models.explanations.methods import METHODS, choose_methods, explainer_class, readable

IMAGES = np.stack([np.asarray(picture(seed, (40, 40))) for seed in range(2)])


@dataclass(frozen=True)
class Case:
    model: object
    batch: dict
    targets: object = None


def like_vgg16(network, settings):
    model = explained(network, settings)
    return replace(model, spec=replace(model.spec, ood_layers=("block5_conv3",), embedding_layer="block5_conv3"))


def heatmaps(case, method):
    return explainer_class(method)(case.model, method)(case.batch, case.targets)


@pytest.fixture(scope="module")
def case():
    settings = settings_for("plantxvit", recipe="paper", image_size=40, patch_size=2, blocks=2)
    return Case(explained(built(settings, 3), settings), {"image": IMAGES}, np.array([2, 2]))


@pytest.fixture(scope="module")
def linear_case():
    """A model whose second logit is the redness of rows 12 to 24, columns 30 to 42."""
    weights = np.zeros((48, 48, 3, 2), np.float32)
    weights[12:24, 30:42, 0, 1] = 1 / 14_400
    image = keras.Input((48, 48, 3), name="image")
    x = layers.Flatten()(layers.Identity(name="block5_conv3")(image))
    model = keras.Model(image, layers.Dense(2, use_bias=False)(x))
    model.set_weights([weights.reshape(-1, 2)])
    pixels = np.full((1, 48, 48, 3), 90, np.uint8)
    pixels[0, 12:24, 30:42, 0] = 250
    settings = replace(settings_for("vgg16", image_size=48), clahe=False)
    return Case(like_vgg16(model, settings), {"image": pixels}), weights[..., 0, 1]


def enlarged(maps):
    return np.stack([cv2.resize(np.asarray(each, np.float32), (40, 40)) for each in maps])


def activations_and_gradients(model, layer):
    both = keras.Model(model.input, [model.get_layer(layer).output, model.output])
    with tf.GradientTape() as tape:
        activations, logits = both(tf.cast(IMAGES, tf.float32))
        target = logits[:, 2]
    return activations.numpy().astype(float), tape.gradient(target, activations).numpy().astype(float)


@pytest.mark.filterwarnings("ignore:The structure of `inputs`")
@pytest.mark.parametrize("layer", ["inception", "block2_conv1", "inception_c2"])
def test_gradcam_matches_tf_explain(case, layer):
    model = case.model.network
    theirs = GradCAM.generate_ponderated_output(*GradCAM.get_gradients_and_filters(model, IMAGES, layer, 2, False))
    expected = enlarged(np.maximum(theirs, 0))
    ours = heatmaps(replace(case, model=replace(case.model, layer=layer)), "gradcam")
    assert expected.max() > 0
    np.testing.assert_allclose(ours, expected, atol=1e-4 * expected.max())


def test_gradcam_plus_plus_follows_its_formula(case):
    a, g = activations_and_gradients(case.model.network, "inception")
    alpha = g**2 / (2 * g**2 + a.sum(axis=(1, 2), keepdims=True) * g**3 + 1e-300)
    expected = enlarged(np.maximum((a * (alpha * np.maximum(g, 0)).sum(axis=(1, 2), keepdims=True)).sum(axis=-1), 0))
    np.testing.assert_allclose(heatmaps(case, "gradcam++"), expected, rtol=1e-3)


def test_gradcam_before_a_layer_norm_is_bright_on_the_cell_that_decides():
    """Plain Grad-CAM gives that cell 0, since a norm's gradient is at right angles to its input."""
    image = keras.Input((4, 4, 3), name="image")
    cells = layers.Reshape((16, 3))(layers.Identity(name="block5_conv3")(image))
    network = keras.Model(image, layers.Dense(2)(layers.Flatten()(layers.LayerNormalization(epsilon=1e-6)(cells))))
    weights = np.zeros((16, 3, 2))
    weights[5, 0, 1] = 1  # the second logit is the redness of one cell
    network.layers[-1].set_weights([weights.reshape(-1, 2), np.zeros(2)])
    pixels = np.full((1, 4, 4, 3), (120, 160, 20), np.uint8)
    pixels[0, 1, 1] = (200, 60, 80)
    expected = np.zeros((4, 4))
    expected[1, 1] = network(pixels)[0, 1]  # with no bias, the cells' shares add up to the logit
    case = Case(like_vgg16(network, settings_for("vgg16")), {"image": pixels})
    np.testing.assert_allclose(heatmaps(case, "gradcam")[0], expected, atol=1e-5)
    assert expected.max() > 1


def test_rollout_is_the_product_of_kerass_attention_scores(case):
    model, flow = case.model.network, np.eye(25)
    for block in (1, 2):
        tokens = keras.Model(model.input, model.get_layer(f"transformer{block}_norm1").output)(IMAGES)
        _, weights = model.get_layer(f"transformer{block}_attention")(tokens, tokens, return_attention_scores=True)
        flow = (np.mean(weights, axis=1) + np.eye(25)) / 2 @ flow
    np.testing.assert_allclose(heatmaps(case, "attention"), enlarged(flow.mean(axis=1).reshape(2, 5, 5)), rtol=1e-4)


def test_integrated_gradients_sum_to_the_change_in_the_logit(case, monkeypatch):
    monkeypatch.setattr(gradients.IntegratedGradients, "steps", 256)
    model = case.model.network
    change = model(IMAGES)[:, 2] - model(np.full((1, 40, 40, 3), gradients.BASELINE))[0, 2]
    np.testing.assert_allclose(heatmaps(case, "integrated-gradients").sum(axis=(1, 2)), change, atol=0.01, rtol=0.01)


def test_sampling_methods_recover_a_linear_model(linear_case):
    case, weights = linear_case
    np.testing.assert_allclose(heatmaps(case, "smoothgrad")[0], weights, rtol=1e-4, atol=1e-10)
    np.testing.assert_allclose(heatmaps(case, "integrated-gradients")[0], weights * 122.5, rtol=1e-4)
    occlusion = heatmaps(case, "occlusion")[0]
    assert occlusion[18, 36] == pytest.approx((250 - 127) * 9 / 14_400, rel=1e-3)
    assert np.abs(occlusion[:, :26]).max() < 1e-5
    lime = heatmaps(case, "lime")[0]
    assert lime[weights > 0].min() > 10 * np.abs(lime[weights == 0]).max()
    np.testing.assert_array_equal(lime, heatmaps(case, "lime")[0])


@pytest.mark.parametrize("bias", [5, -5])
def test_lrp_shows_evidence_for_the_class_as_positive_whatever_the_logits_sign(bias):
    image = keras.Input((4, 4, 3), name="image")
    x = layers.Conv2D(1, 1, activation="relu", kernel_initializer="ones", name="block5_conv3")(image)
    model = keras.Model(image, layers.Dense(2)(layers.GlobalAveragePooling2D()(x)))
    model.layers[-1].set_weights([np.array([[0.1, -0.1]]), np.full(2, bias)])
    model = like_vgg16(model, settings_for("vgg16"))
    helped, hindered = heatmaps(
        Case(model, {"image": np.ones((2, 4, 4, 3), np.uint8)}, np.arange(2)), "lrp-epsilon-plus"
    )
    assert (helped > 0).all() and (hindered < 0).all()


def test_curves_favour_the_true_map(linear_case):
    case, weights = linear_case
    result = scores.curves(case.model, case.batch["image"][0], 1, {"true": weights, "mirrored": weights[:, ::-1]})
    areas = pd.DataFrame(result).map(scores.area)
    assert areas.loc["deletion", "true"] < areas.loc["deletion", "mirrored"]
    assert areas.loc["insertion", "true"] > areas.loc["insertion", "mirrored"]


@pytest.mark.parametrize(("column", "hit"), [(105, 1), (114, 1), (115, 0)])
def test_the_pointing_game_allows_five_pixels(column, hit):
    lesions, heat = np.zeros((224, 224), bool), np.zeros((224, 224), np.float32)
    lesions[100:110, 100:110], heat[105, column], heat[101, 101] = True, 0.75, 0.25
    assert scores.lesion_scores(heat, lesions) == {"hit": hit, "heat_on_lesions": 1 if column < 110 else 0.25}
    assert scores.lesion_scores(heat * 0, lesions)["hit"] == 0


def test_the_least_green_control_finds_rust_on_a_plain_ground(tmp_path):
    photo, mask = draw_leaf("rust", np.random.default_rng(0))
    photo[~mask.any(axis=-1)] = 240
    Image.fromarray(mask).save(tmp_path / "mask.png")
    heat = CONTROLS["control-least-green"](cv2.resize(photo, (224, 224)), None)
    assert scores.lesion_scores(readable(heat, "control"), read_mask(tmp_path / "mask.png"))["hit"] == 1


def test_a_method_that_does_not_fit_lists_those_that_do(linear_case):
    with pytest.raises(PlantModelsError, match="'attention' is not a method.* These are: gradcam, gradcam"):
        choose_methods(linear_case[0].model, "gradcam,attention")


def test_a_graphs_map_does_not_depend_on_its_batch(graph_run):
    model = explained(load_model(graph_run), graph_run.settings)
    one, other = (
        prepare(picture(0), graph_run.preprocessing),
        prepare(picture(1), replace(graph_run.preprocessing, segments=90)),
    )
    for method in ("evidence", "gradcam", "attention"):
        batches = collate([one] * 4), collate([one] * 4 + [other])
        alone, padded = (heatmaps(Case(model, each, np.arange(len(each["nodes"])) % 4), method)[:4] for each in batches)
        np.testing.assert_allclose(alone, padded, atol=1e-5)
        assert alone.any()


@pytest.mark.parametrize(
    ("fixture", "grid"),
    [("run", "methods"), ("lite_run", "methods"), ("cbam_run", "stages"), ("graph_run", "segmentation")],
)
def test_explain_writes_every_method(request, fixture, grid, leaves, tmp_path):
    run = request.getfixturevalue(fixture)
    photo = leaves / "photos/rust/leaf_00002.jpg"
    table = plant_models.explain(run, [photo, tmp_path / "gone.jpg"], tmp_path, "all", target="Scab", raw=True)
    drawn = table[table["status"] == "ok"]
    assert set(drawn["method"]) == (
        {"evidence", "gradcam", "lime", "attention"} if fixture == "graph_run" else set(METHODS) - {"evidence"}
    )
    assert set(drawn["explained"]) == {"scab"} and len(table) == len(drawn) + 1
    for file in drawn["file"]:
        raw = np.load((tmp_path / file).with_suffix(".npy"))
        assert raw.shape == (run.settings.image_size,) * 2 and raw.dtype == np.float32 and np.isfinite(raw).all()
    assert (tmp_path / f"grid_{grid}.png").exists()


def test_photos_of_one_name_get_a_heatmap_each(run, leaves, tmp_path):
    for folder in ("a/x", "b/x", "c"):
        (tmp_path / folder).mkdir(parents=True)
        shutil.copy(leaves / "photos/rust/leaf_00002.jpg", tmp_path / folder / "leaf.jpg")
    for _ in range(2):  # the second time, the first heatmaps lie among the photos
        assert plant_models.explain(run, tmp_path, tmp_path / "out", "gradcam")["file"].nunique() == 3


def test_score_heatmaps_sets_methods_beside_controls(run, leaves, tmp_path):
    def photos(name, **options):
        table = plant_models.score_heatmaps(
            run, tmp_path / name, "gradcam", masks=leaves / "masks", slow_limit=1, **options
        )
        assert set(table.index) == {"gradcam", *CONTROLS}
        assert table.loc["control-edges", "randomised_similarity"] == pytest.approx(1)
        assert table.loc["gradcam", "randomised_similarity"] < 0.99
        return set(pd.read_csv(tmp_path / name / "per_photo.csv")["path"])

    first, rest = photos("first", limit=2), photos("rest", skip=2)
    assert len(first) == 2 and not first & rest
    assert len(first | rest) == len(run.table("split").query("split == 'test' and label != 'healthy'"))
    # Given as other data, the photos that the run learned from are left out.
    assert photos("other", data=shutil.copytree(leaves / "photos", tmp_path / "copy")) == first | rest
