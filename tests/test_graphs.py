import numpy as np
import pytest
from conftest import built, picture, settings_for
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy.special import logsumexp, softmax
from skimage.graph import rag_mean_color
from skimage.segmentation import slic

from plant_models.architectures.graph_layers import GraphAttention, GraphConvolution, NormaliseAdjacency, Omit
from plant_models.architectures.networks import architecture_of, inputs_for
from plant_models.backend import keras
from plant_models.data.batches import collate
from plant_models.data.graphs import build_graph
from plant_models.data.preprocessing import prepare
from plant_models.training.augmentation import augment


def graph(seed=0, segments=20, features="rgb"):
    return build_graph(np.asarray(picture(seed, (32, 32))), segments, features)


def with_random_scores(model):
    """They start at zero, which would give every graph the same answer."""
    rng = np.random.default_rng(0)
    for layer in (layer for layer in model.layers if layer.name.endswith("_scores")):
        layer.set_weights([rng.normal(0, 0.1, weight.shape) for weight in layer.weights])
    return model


@given(st.integers(0, 1000), st.integers(2, 100))
def test_graphs_equal_scikit_images(seed, segments):
    pixels, ours = np.asarray(picture(seed, (32, 32))), graph(seed, segments)
    assert (ours["regions"] == slic(pixels, segments, start_label=0)).mean() > 0.9
    assert len(ours["nodes"]) == len(np.unique(ours["regions"]))
    if len(ours["nodes"]) > 1:
        theirs = rag_mean_color(pixels, ours["regions"])
        assert {frozenset(edge) for edge in np.argwhere(ours["adjacency"])} == {
            frozenset(edge) for edge in theirs.edges
        }
        means = [theirs.nodes[node]["mean color"] for node in sorted(theirs)]
        np.testing.assert_allclose((ours["nodes"] + 1) * 127.5, means, atol=1e-3)


def test_gcn_and_gat_follow_their_formulas():
    x, a = graph()["nodes"], graph()["adjacency"].astype(np.float32)
    looped = a + np.eye(len(a))
    degree = np.diag(looped.sum(axis=1) ** -0.5)
    gcn = GraphConvolution(5, activation="relu", bias_initializer="random_normal")
    actual = gcn([x[None], NormaliseAdjacency()(a[None])])[0]
    w, b = gcn.get_weights()
    np.testing.assert_allclose(actual, np.maximum(degree @ looped @ degree @ x @ w + b, 0), atol=1e-5)

    gat = GraphAttention(5, 2, concat_heads=False, dropout_rate=0.0, bias_initializer="random_normal")
    actual = gat([x[None], a[None]])[0]
    w, own, neighbour, b = gat.get_weights()
    heads = []
    for head in range(2):
        h = x @ w[:, head]
        scores = h @ own[:, head] + (h @ neighbour[:, head]).T
        alpha = softmax(np.where(looped > 0, np.maximum(scores, 0.2 * scores), -np.inf), axis=1)
        np.testing.assert_allclose(gat.coefficients(x[None], a[None])[0, :, head], alpha, atol=1e-5)
        heads.append(alpha @ h)
    np.testing.assert_allclose(actual, np.mean(heads, axis=0) + b, atol=1e-5)


@pytest.mark.parametrize("recipe", ["paper", "quick"])
def test_node_order_and_padding_change_no_prediction(recipe):
    settings = settings_for("gcn-gat", recipe=recipe)
    model = with_random_scores(built(settings, 3))
    small, large = graph(0, 12, settings.node_features), graph(1, 100, settings.node_features)
    order = np.random.default_rng(0).permutation(len(small["nodes"]))
    permuted = small | {"nodes": small["nodes"][order], "adjacency": small["adjacency"][order][:, order]}
    alone = model(inputs_for(model, collate([small])))[0]
    together = np.asarray(model(inputs_for(model, collate([small, permuted, large]))))
    np.testing.assert_allclose(together[:2], [alone, alone], atol=1e-4)
    assert np.abs(together[2] - alone).max() > 1e-3


def test_a_logit_adds_a_soft_maximum_of_evidence_that_depends_on_each_node_alone():
    settings = settings_for("gcn")
    model = with_random_scores(architecture_of("gcn").network(settings, 3, ["healthy", "rust", "scab"]))
    outputs = [model.get_layer(name).output for name in ("logits", "evidence", "graph_scores")]
    parts, one = keras.Model(model.input, outputs), graph(0, 12, settings.node_features)
    logits, evidence, by_graph = (np.asarray(each)[0] for each in parts(inputs_for(model, collate([one]))))
    expected = by_graph + 4 * (logsumexp(evidence[: len(one["nodes"])] / 4, axis=0) - np.log(len(one["nodes"])))
    np.testing.assert_allclose(logits, expected, rtol=1e-4, atol=1e-4)
    assert not evidence[:, 0].any() and evidence[:, 1:].any()
    unjoined = collate([one | {"adjacency": 0 * one["adjacency"]}])
    np.testing.assert_array_equal(parts(inputs_for(model, unjoined))[1][0], evidence)


def test_a_photos_graph_scores_are_omitted_whole_or_kept_at_their_size():
    omit, scores = Omit(0.5, noise_shape=(None, 1), seed=0), np.tile(np.float32([1, -3]), (100, 1))
    assert np.unique(omit(scores, training=True), axis=0).tolist() == [[0, 0], [1, -3]]
    np.testing.assert_array_equal(omit(scores), scores)


@pytest.mark.parametrize("segments", [1, 50])
def test_one_colour_and_tiny_photos(segments):
    settings = settings_for("gcn-gat", segments=segments)
    photos = Image.new("RGB", (90, 60), "green"), Image.new("RGB", (1, 1)), picture(0, (2, 3))
    batch = augment(
        "edges", collate([prepare(photo, settings.preprocessing) for photo in photos]), np.random.default_rng(0)
    )
    model = built(settings, 3)
    assert np.isfinite(model(inputs_for(model, batch))).all()


def test_edge_augmentation_adds_and_removes_one_edge_half_the_time():
    one = graph(0, 30)
    count, before = len(one["nodes"]), collate([one] * 600)["adjacency"]
    after = augment("edges", collate([one] * 600), np.random.default_rng(0))["adjacency"]
    assert np.array_equal(after, after.transpose(0, 2, 1))
    assert not after[:, count:].any() and not after.diagonal(axis1=1, axis2=2).any()
    for changed in (after > before, after < before):
        edges = changed.sum(axis=(1, 2)) / 2
        assert edges.max() == 1
        assert edges.mean() == pytest.approx(0.5, abs=0.07)
