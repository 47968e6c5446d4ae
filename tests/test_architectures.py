from dataclasses import replace
from pathlib import Path

import keras
import numpy as np
import pandas as pd
import pytest
from conftest import built, finished, picture, settings_for
from scipy.signal import correlate2d
from scipy.special import expit
from scipy.stats import zscore

from plant_models.architectures import cbam
from plant_models.architectures.cost import layer_flops
from plant_models.architectures.networks import architecture_of, inputs_for, load_network, spec_of
from plant_models.data.batches import collate
from plant_models.data.preprocessing import prepare
from plant_models.errors import PlantModelsError, WeightsUnavailable
from plant_models.registry import MODELS

REFERENCE = Path(__file__).parent / "reference"


def parameters(model, *prefixes):
    return sum(layer.count_params() for layer in model.layers if layer.name.startswith(prefixes))


def shuffle_weights(model, seed=0):
    rng = np.random.default_rng(seed)
    for variable in model.weights:
        if len(variable.shape) == 1:
            variable.assign(
                rng.uniform(0.5, 1, variable.shape) if "var" in variable.name else rng.normal(0, 0.3, variable.shape)
            )


def test_plantxvit_has_the_papers_parts():
    model = built(settings_for("plantxvit", recipe="paper"), 4)
    parts = {
        ("block",): 260_160,
        ("inception",): 361_728,
        ("patches", "position_table"): 206_752,
        **{(f"transformer{block}",): 5_440 for block in range(1, 5)},
        ("final_norm", "logits"): 32 + 17 * 4,
    }
    assert {prefixes: parameters(model, *prefixes) for prefixes in parts} == parts
    assert model.count_params() == 850_500
    shapes = [model.get_layer(name).output.shape[1:] for name in ("block2_pool", "inception", "positions")]
    assert shapes == [(56, 56, 128), (56, 56, 512), (121, 16)]


@pytest.mark.parametrize("patch", range(1, 10))
def test_patch_sizes(patch):
    settings = settings_for("plantxvit", recipe="paper", patch_size=patch)
    assert built(settings, 4).get_layer("positions").output.shape[1] == (56 // patch) ** 2
    assert settings.micro_batch_size == (4 if patch == 1 else 16)


@pytest.mark.parametrize(("recipe", "patch"), [("quick", 5), ("full", 3)])
def test_the_trained_form_folds_exactly_into_the_published_one(recipe, patch):
    settings = settings_for("plantxvit", recipe=recipe, patch_size=patch, image_size=44)
    trained = built(settings, 4)
    shuffle_weights(trained)
    kept = finished(trained, settings)
    images = np.stack([np.asarray(picture(seed, (44, 44))) for seed in range(3)])
    np.testing.assert_allclose(kept(images), trained(images), atol=1e-4)
    published = built(replace(settings, tied_patches=False, positions=True), 4)
    assert [weight.shape for weight in kept.weights] == [weight.shape for weight in published.weights]


@pytest.mark.parametrize("name", MODELS)
def test_every_model_keeps_the_contract(name, tmp_path):
    settings = settings_for(name, image_size=32)
    model = finished(built(settings, 3), settings)
    spec = spec_of(architecture_of(name), settings, model)
    assert not any(isinstance(layer, keras.Model | keras.layers.Lambda) for layer in model.layers)
    named = {spec.embedding_layer, spec.heatmap_layer, *spec.attention_layers, *spec.ood_layers}
    assert named <= {layer.name for layer in model.layers}
    inputs = inputs_for(model, collate([prepare(picture(seed), settings.preprocessing) for seed in range(2)]))
    model.save(tmp_path / "model.keras")
    assert model(inputs).shape == (2, 3)
    np.testing.assert_array_equal(load_network(tmp_path / "model.keras", name)(inputs), model(inputs))


@pytest.mark.parametrize(
    ("name", "layer"),
    [
        ("plantxvit", "block2_pool"),
        ("plantxvit-lite", "block4_1_add"),
        ("cbam-vgg16", "cbam5"),
        ("efficientnetv2-b0", "top_activation"),
    ],
)
def test_imagenet_weights_give_timms_features(name, layer):
    """For CBAM-VGG16 this also shows that free gates start by changing nothing."""
    free_gates = {"contrast_gates": False} if name == "cbam-vgg16" else {}
    try:
        network = built(settings_for(name, weights="imagenet", image_size=64, recipe="quick", **free_gates), 4)
    except WeightsUnavailable as error:
        pytest.skip(str(error))
    with np.load(REFERENCE / "timm.npz") as timm:
        features = keras.Model(network.input, network.get_layer(layer).output)(timm["image"])
        np.testing.assert_allclose(np.asarray(features)[:, ::3, ::3], timm[name], atol=2e-4)


def test_a_wrong_weights_file_is_named(tmp_path):
    (tmp_path / "weights.safetensors").write_text("no")
    with pytest.raises(PlantModelsError, match="weights.safetensors does not hold.*--weights random"):
        built(settings_for("plantxvit", weights=str(tmp_path / "weights.safetensors")), 4)


def test_cbam_vgg16_has_the_papers_size_or_the_pooled_one():
    gates = sum(2 * c * c // 8 + c // 8 + c + 98 for c in (64, 128, 256, 512, 512))
    with keras.StatelessScope(initialize_variables=False):  # counts without allocating
        paper = built(settings_for("cbam-vgg16", recipe="paper"), 4).count_params()
        pooled = built(settings_for("cbam-vgg16"), 4).count_params()
    assert paper == 134_260_544 + 4 * 4097 + gates  # VGG16 without its last layer, as Keras lists it
    assert pooled == 14_714_688 + 4 * 513 + gates


def test_operations_are_counted_as_published():
    settings = settings_for("plantxvit", recipe="paper")
    plantxvit = pd.Series(layer_flops(built(settings, 4), settings.preprocessing)) / 1e9
    assert round(plantxvit.sum(), 1) == 11.8
    assert round(plantxvit.filter(regex="^block").sum() / plantxvit.sum(), 2) == 0.8


def test_lite_is_small_and_loses_its_norms_exactly():
    settings = settings_for("plantxvit-lite")
    trained = built(settings, 38)
    shuffle_weights(trained)
    kept = finished(trained, settings)
    images = np.asarray(picture(0, (224, 224)))[None]
    np.testing.assert_allclose(kept(images), trained(images), atol=1e-4)
    assert kept.count_params() < 1e6 and sum(layer_flops(kept, settings.preprocessing).values()) < 0.4e9


def test_cbam_follows_its_formulas():
    x = np.random.default_rng(0).random((1, 9, 9, 16), np.float32)
    model = keras.Model(image := keras.Input(x.shape[1:]), cbam.cbam(image, "cbam", start_open=False, l2=0))
    shuffle_weights(model)
    w0, b0, w1, b1, kernel = model.get_weights()
    refined = x[0] * expit(
        sum(np.maximum(pooled @ w0 + b0, 0) @ w1 + b1 for pooled in (x[0].mean((0, 1)), x[0].max((0, 1))))
    )
    spatial = sum(
        correlate2d(pooled, kernel[..., i, 0], "same") for i, pooled in enumerate((refined.mean(-1), refined.max(-1)))
    )
    np.testing.assert_allclose(model(x)[0], refined * expit(spatial)[..., None], atol=1e-5)


def test_a_contrast_gate_opens_on_what_stands_out_however_it_is_trained():
    x = np.random.default_rng(0).random((1, 9, 9, 16), np.float32)
    x[0, 2, 6] += 3
    model = keras.Model(image := keras.Input(x.shape[1:]), cbam.ContrastGate(start_open=True)(image))
    gate = np.asarray(model(x))[0, ..., 0]
    np.testing.assert_allclose(gate, 2 * expit(0.1 * zscore(x[0].mean(-1), axis=None)), atol=2e-3)
    np.testing.assert_allclose(model(50 * x + 7)[0, ..., 0], gate, atol=2e-3)
    model.compile(keras.optimizers.SGD(10.0), "mse")
    model.train_on_batch(x, 2 - gate[None, ..., None])
    assert model.get_weights()[0].min() == 0


def test_clahe_raises_contrast_and_keeps_hue():
    from PIL import Image
    from skimage.color import rgb2lab

    dull = Image.fromarray(np.asarray(picture(0, (128, 128))) // 8 + np.uint8([70, 110, 60]))
    before, after = rgb2lab(np.asarray(dull)), rgb2lab(prepare(dull, settings_for("cbam-vgg16").preprocessing)["image"])
    assert after[..., 0].std() > 1.5 * before[..., 0].std()
    assert np.abs(after[..., 1:] - before[..., 1:]).mean() < 1
