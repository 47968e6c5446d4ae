import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn import metrics as sk

from plant_models.evaluation.metrics import class_metrics, softmax, split_metrics


def noisy_predictions(seed, count=200, classes=4):
    rng = np.random.default_rng(seed)
    labels = rng.choice(classes, count, p=np.arange(1, classes + 1) / np.arange(1, classes + 1).sum())
    # Rounding makes ties, which the AUC must share out.
    return labels, softmax(np.round(rng.normal(size=(count, classes)) + 1.5 * np.eye(classes)[labels]))


@pytest.mark.parametrize("classes", [2, 5])
def test_metrics_equal_scikit_learns(classes):
    labels, probabilities = noisy_predictions(0, classes=classes)
    predicted, ours = probabilities.argmax(axis=1), split_metrics(labels, probabilities)
    assert ours["accuracy"] == pytest.approx(sk.accuracy_score(labels, predicted))
    assert ours["kappa"] == pytest.approx(sk.cohen_kappa_score(labels, predicted))
    assert ours["loss"] == pytest.approx(sk.log_loss(labels, probabilities))
    each = class_metrics(labels, probabilities, list("abcde")[:classes]).rename(columns=lambda name: f"{name}_each")
    for average, suffix, found in (("macro", "", ours), ("weighted", "_weighted", ours), (None, "_each", each)):
        expected = sk.precision_recall_fscore_support(labels, predicted, average=average)[:3]
        expected += (sk.roc_auc_score(np.eye(classes)[labels], probabilities, average=average),)
        np.testing.assert_allclose([found[name + suffix] for name in ("precision", "recall", "f1", "auc")], expected)


def test_accuracy_has_wilsons_interval():
    ours = split_metrics(*noisy_predictions(1))
    expected = binomtest(round(ours["accuracy"] * 200), 200).proportion_ci(method="wilson")
    assert (ours["accuracy_low"], ours["accuracy_high"]) == pytest.approx(tuple(expected))


def test_the_bootstrap_interval_is_as_wide_as_fresh_samples_vary():
    draws = (noisy_predictions(seed) for seed in range(150))
    scores = [sk.f1_score(labels, p.argmax(axis=1), average="macro") for labels, p in draws]
    ours = split_metrics(*noisy_predictions(0))
    assert ours["f1_high"] - ours["f1_low"] == pytest.approx(2 * 1.96 * np.std(scores), rel=0.25)


def test_a_class_that_the_photos_lack_does_not_lower_the_averages():
    ours = split_metrics(np.array([0, 0, 2]), np.eye(3)[[0, 0, 2]])
    assert (ours["recall"], ours["f1"], ours["auc"]) == (1, 1, 1)
