import numpy as np
import pytest
from scipy.special import softmax
from scipy.stats import binomtest, ttest_1samp
from sklearn import metrics as sk

from plant_models.evaluation import intervals, metrics, reliability
from plant_models.evaluation.comparison import mean_interval, paired_test
from plant_models.evaluation.intervals import share_interval
from plant_models.tasks import Grade, MultiLabel, SingleLabel


@pytest.fixture(autouse=True)
def every_resample(few_resamples, monkeypatch):
    monkeypatch.setattr(intervals, "_RESAMPLES", few_resamples)


def numbered(function, kind=SingleLabel):
    """For classes that are named by their numbers."""
    return lambda labels, p, groups=None: function(kind(list("01234")[: p.shape[1]]), labels.astype(str), p, groups)


split_metrics, class_metrics = numbered(metrics.split_metrics), numbered(metrics.class_metrics)


def calibration_error(labels, probabilities, groups=None):
    return reliability.calibration_error(probabilities.argmax(axis=1) == labels, probabilities.max(axis=1), groups)


def noisy_predictions(seed, count=200, classes=4):
    rng = np.random.default_rng(seed)
    labels = rng.choice(classes, count, p=np.arange(1, classes + 1) / np.arange(1, classes + 1).sum())
    # Rounding makes ties, which the AUC must share out.
    return labels, softmax(np.round(rng.normal(size=(count, classes)) + 1.5 * np.eye(classes)[labels]), axis=1)


@pytest.mark.parametrize("classes", [2, 5])
def test_metrics_equal_scikit_learns(classes):
    labels, probabilities = noisy_predictions(0, classes=classes)
    predicted, ours = probabilities.argmax(axis=1), split_metrics(labels, probabilities)
    assert ours["accuracy"] == pytest.approx(sk.accuracy_score(labels, predicted))
    assert ours["kappa"] == pytest.approx(sk.cohen_kappa_score(labels, predicted))
    assert ours["loss"] == pytest.approx(sk.log_loss(labels, probabilities))
    each = class_metrics(labels, probabilities).rename(columns=lambda name: f"{name}_each")
    for average, suffix, found in (("macro", "", ours), ("weighted", "_weighted", ours), (None, "_each", each)):
        expected = sk.precision_recall_fscore_support(labels, predicted, average=average)[:3]
        expected += (sk.roc_auc_score(np.eye(classes)[labels], probabilities, average=average),)
        np.testing.assert_allclose([found[name + suffix] for name in ("precision", "recall", "f1", "auc")], expected)


def test_the_metrics_of_grades_equal_scikit_learns():
    labels, probabilities = noisy_predictions(0, classes=5)
    predicted, ours = probabilities.argmax(axis=1), numbered(metrics.split_metrics, Grade)(labels, probabilities)
    assert ours["quadratic_kappa"] == pytest.approx(sk.cohen_kappa_score(labels, predicted, weights="quadratic"))
    assert ours["mean_error"] == pytest.approx(sk.mean_absolute_error(labels, predicted))
    assert ours["within_one"] == pytest.approx(np.mean(abs(labels - predicted) <= 1))
    assert ours["quadratic_kappa_low"] < ours["quadratic_kappa"] < ours["quadratic_kappa_high"]


def test_the_metrics_of_several_labels_equal_scikit_learns():
    task, rng = MultiLabel(["healthy", "rust", "scab"], ["healthy"], [0.5, 0.4, 0.6]), np.random.default_rng(0)
    labels = rng.choice(["healthy", "rust", "scab", "rust+scab"], 200)
    truth = np.array([[name in label for name in task.classes] for label in labels])
    probabilities = task.probabilities(rng.normal(size=truth.shape) + 2 * truth - 1)
    found = probabilities >= task.thresholds
    found[:, 0] = ~found[:, 1:].any(axis=1)
    ours, several = metrics.split_metrics(task, labels, probabilities), labels == "rust+scab"
    assert ours["accuracy"] == pytest.approx(sk.accuracy_score(truth, found))
    for name, average in (("f1", "macro"), ("f1_weighted", "weighted"), ("photo_f1", "samples")):
        assert ours[name] == pytest.approx(sk.f1_score(truth, found, average=average))
    assert ours["photo_f1_several"] == pytest.approx(sk.f1_score(truth[several], found[several], average="samples"))
    assert ours["auc"] == pytest.approx(sk.roc_auc_score(truth, probabilities))
    assert ours["loss"] == pytest.approx(sum(sk.log_loss(truth[:, k], probabilities[:, k]) for k in (1, 2)))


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


def test_copies_of_the_photos_leave_every_interval_as_it_was():
    labels, probabilities = noisy_predictions(2, count=60)
    groups = np.arange(60).repeat(5)
    once, copied = (labels, probabilities), (labels[groups], probabilities[groups])
    assert split_metrics(*copied, groups) == pytest.approx(split_metrics(*once) | {"n": 300})
    assert calibration_error(*copied, groups) == pytest.approx(calibration_error(*once))
    ends = ["recall_low", "recall_high"]
    np.testing.assert_allclose(class_metrics(*copied, groups)[ends], class_metrics(*once)[ends])
    correct = np.random.default_rng(0).random((3, 60)) < 0.8
    assert mean_interval(correct[:, groups], groups) == pytest.approx(mean_interval(correct))


@pytest.mark.parametrize("count", [5, 30])
def test_the_interval_covers_the_true_accuracy_of_grouped_photos(count):
    rng, covered = np.random.default_rng(0), []
    for _ in range(400):
        groups = np.arange(count).repeat(rng.integers(1, 20, count))
        low, high = share_interval(rng.random(len(groups)) < rng.beta(2, 0.5, count)[groups], groups)
        covered.append(low <= 0.8 <= high)
    assert 0.93 <= np.mean(covered) < 1


def test_the_paired_test_is_a_t_test_on_groups():
    one, other = np.random.default_rng(1).random((2, 1, 20)).repeat(3, axis=1) < [[[0.8]], [[0.5]]]
    groups = np.arange(20).repeat(6)
    expected = ttest_1samp(one[0].astype(int) - other[0], 0).pvalue
    assert paired_test(one[:, groups], other[:, groups], groups)[1] == pytest.approx(expected)
    assert paired_test(np.ones((3, 40)), np.zeros((3, 40)), np.arange(40) % 2)[1] == binomtest(2, 2).pvalue


@pytest.mark.parametrize("wrong_by", [0, 1])
@pytest.mark.parametrize("each", [1, 20])
def test_no_interval_has_zero_width(each, wrong_by):
    labels = np.arange(3).repeat(each)
    probabilities = np.eye(3)[(labels + wrong_by) % 3]
    row = split_metrics(labels, probabilities)
    for name in ("loss", "accuracy", "precision", "recall", "f1", "auc", "kappa"):
        assert row[f"{name}_high"] - row[f"{name}_low"] > 0.04
    _, low, high = calibration_error(labels, probabilities)
    assert high - low > 0.04
