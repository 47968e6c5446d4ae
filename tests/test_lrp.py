from pathlib import Path

import keras
import numpy as np
import pytest
from conftest import built, finished, picture, settings_for
from keras import layers

from plant_models import PlantModelsError
from plant_models.architectures.cbam import cbam
from plant_models.explanations import lrp, lrp_rules
from plant_models.explanations.explainer import ExplainedModel
from plant_models.explanations.lrp_rules import COMPOSITES, Linear
from plant_models.inputs import Preprocessing
from plant_models.spec import ModelSpec


def relevance_of(network, names, images, targets):
    """For each colour of each pixel, with all the composites on one forward pass."""
    model = ExplainedModel(network, ModelSpec(heatmap_layer=None, ood_layers=()), Preprocessing(images.shape[1]))
    explainers = [lrp.Lrp(model, name) for name in names]
    forward = explainers[0].forward(keras.ops.cast(images, "float32"))
    forward.targets = np.array(targets)
    return np.array([explainer.trace(forward) for explainer in explainers])


def by_formula(rule, x, w, b, relevance):
    """For one input vector, with `terms[i, j]` the contribution of input i to output j."""

    def share(terms, bias):
        z = terms.sum(axis=0) + bias
        return terms / (z + np.where(z < 0, -1e-6, 1e-6)) @ relevance

    terms, plus, minus = x[:, None] * w, lambda v: np.maximum(v, 0), lambda v: np.minimum(v, 0)
    above = terms.sum(axis=0) + b > 0
    return {
        "epsilon": lambda: share(terms, b),
        "z_plus": lambda: share(plus(terms), plus(b)),
        "alpha2_beta1": lambda: 2 * share(plus(terms), plus(b)) - share(minus(terms), minus(b)),
        "gamma": lambda: share(*(v + 0.25 * np.where(above, plus(v), minus(v)) for v in (terms, b))),
        "flat": lambda: share(np.ones_like(w), 0),
        "z_box": lambda: share(terms - -3 * plus(w) - 4 * minus(w), 0),
    }[rule]()


@pytest.mark.parametrize("signed", [True, False])
@pytest.mark.parametrize("rule", ["epsilon", "z_plus", "alpha2_beta1", "gamma", "flat", "z_box"])
def test_each_rule_matches_its_formula(rule, signed):
    rng = np.random.default_rng(0)
    x, w, b, relevance = (rng.normal(size=shape).astype(np.float32) for shape in (9, (9, 6), 6, 6))
    x = x if signed else np.abs(x)
    dense = layers.Dense(6)
    dense.build((1, 9))
    dense.set_weights([w, b])
    linear = Linear(
        dense, keras.ops.array(x[None]), signed, (keras.ops.full((1, 9), -3.0), keras.ops.full((1, 9), 4.0))
    )
    actual = getattr(lrp_rules, rule)(linear, keras.ops.array(relevance[None]))[0]
    np.testing.assert_allclose(actual, by_formula(rule, x, w, b, relevance), atol=1e-4)


def test_each_composite_matches_zennit():
    image = keras.Input((12, 12, 3))
    x = layers.Conv2D(6, 3, padding="same", activation="relu")(layers.Rescaling(1 / 127.5, -1)(image))
    x = layers.Conv2D(8, 3, padding="same", activation="relu")(layers.MaxPooling2D()(x))
    x = layers.AveragePooling2D(2)(layers.Conv2D(8, 3, padding="same", activation="relu")(x))
    model = keras.Model(image, layers.Dense(3)(layers.Dense(10, "relu")(layers.Flatten()(x))))
    with np.load(Path(__file__).parent / "reference/zennit.npz") as zennit:
        weights = [zennit[name] for name in sorted(zennit) if name.startswith("weight")]
        weights[6] = (
            weights[6].reshape(10, 8, 3, 3).transpose(0, 2, 3, 1).reshape(10, 72)
        )  # PyTorch flattens by channel
        model.set_weights([w.transpose(2, 3, 1, 0) if w.ndim == 4 else w.T for w in weights])
        together = relevance_of(model, COMPOSITES, zennit["image"], zennit["targets"])
        for name, ours in zip(COMPOSITES, together, strict=True):
            np.testing.assert_allclose(ours, zennit[name], atol=1e-4 * np.abs(zennit[name]).max())
            np.testing.assert_array_equal(ours, relevance_of(model, [name], zennit["image"], zennit["targets"])[0])


def test_relevance_is_conserved_through_cbam():
    keras.utils.set_random_seed(0)
    image = keras.Input((16, 16, 3))
    x = layers.Rescaling(1 / 127.5, -1)(image)
    for stage in range(2):
        x = layers.Conv2D(16, 3, padding="same", activation="relu", use_bias=False, kernel_initializer="he_normal")(x)
        x = cbam(layers.MaxPooling2D()(x), f"cbam{stage}", start_open=False, l2=0)
    model = keras.Model(image, layers.Dense(3, use_bias=False)(layers.GlobalAveragePooling2D()(x)))
    totals = relevance_of(model, COMPOSITES, np.asarray(picture(0, (16, 16)))[None], [1]).sum(axis=(1, 2, 3, 4))
    np.testing.assert_allclose(totals, 1, atol=2e-3)


def test_relevance_is_conserved_through_plantxvit():
    """A new network's biases are zero; so are its positions, here."""
    model = built(settings_for("plantxvit", recipe="paper", image_size=24, patch_size=2), 3)
    model.get_layer("position_table").embeddings.assign(np.zeros((9, 16)))
    names = [name for name in COMPOSITES if name != "lrp-excitation-backprop"]
    totals = relevance_of(model, names, np.asarray(picture(0, (24, 24)))[None], [1]).sum(axis=(1, 2, 3, 4))
    np.testing.assert_allclose(totals, 1, atol=0.02)


def test_a_layer_with_no_rule_is_named():
    image = keras.Input((4, 4, 3))
    model = keras.Model(image, layers.Dense(2)(layers.Flatten()(layers.UpSampling2D(name="grow")(image))))
    with pytest.raises(PlantModelsError, match="'grow', a UpSampling2D"):
        relevance_of(model, COMPOSITES, np.ones((1, 4, 4, 3)), [0])


def test_relevance_is_conserved_through_lite():
    """Under the gamma rule. The z+ rule loses what reaches a sum with no positive term, and Lite passes those on."""
    settings = settings_for("plantxvit-lite", image_size=32)
    model = finished(built(settings, 3), settings)
    names = ["lrp-epsilon-gamma-box"]
    totals = relevance_of(model, names, np.asarray(picture(0, (32, 32)))[None], [1]).sum(axis=(1, 2, 3, 4))
    np.testing.assert_allclose(totals, 1, atol=0.02)
