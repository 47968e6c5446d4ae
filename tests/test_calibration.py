import numpy as np
import pytest
from PIL import Image
from scipy.optimize import minimize_scalar
from scipy.spatial.distance import cdist
from sklearn.calibration import calibration_curve
from sklearn.metrics import log_loss

import plant_models
from plant_models.evaluation.calibration import Calibration, fit_temperature, postprocess
from plant_models.evaluation.metrics import softmax
from plant_models.evaluation.reliability import calibration_error, unscaled


def overconfident(count, factor):
    """Logits that are `factor` times too large for the labels drawn from them."""
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 2, (count, 3))
    return factor * logits, (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)


def fitted(seed=0):
    rng = np.random.default_rng(seed)
    labels, parts = np.arange(9000) % 3, np.repeat(["train", "val", "test"], 3000)
    features = rng.normal(size=(9000, 6)) @ rng.normal(size=(6, 6)) + 3 * rng.normal(size=(3, 6))[labels]
    logits = 9 * np.eye(3)[labels]
    return Calibration.fit(logits, features, labels, parts), logits, features, labels, parts


@pytest.mark.parametrize("factor", [0.5, 3])
def test_the_temperature_is_the_one_that_made_the_logits(factor):
    logits, labels = overconfident(4000, factor)
    best = minimize_scalar(lambda t: log_loss(labels, softmax(logits / t)), bounds=(0.1, 9)).x
    assert fit_temperature(logits, labels) == pytest.approx(best, rel=0.01) == pytest.approx(factor, rel=0.06)
    np.testing.assert_allclose(unscaled(softmax(logits / best), best), softmax(logits), atol=1e-9)


def test_a_few_faultless_photos_do_not_give_certainty():
    logits = 20 * np.eye(2)[labels := np.arange(8) % 2]
    assert softmax(logits / fit_temperature(logits, labels)).max() == pytest.approx(0.9, abs=0.01)


def test_the_calibration_error_is_scikit_learns_curve_weighted_by_its_bins():
    logits, labels = overconfident(1000, 3)
    confidence = softmax(logits).max(axis=1)
    accuracy, mean = calibration_curve(logits.argmax(axis=1) == labels, confidence, n_bins=10)
    counts = np.histogram(confidence, 10, (0, 1))[0]
    error, low, high = calibration_error(labels, softmax(logits))
    assert error == pytest.approx(np.average(abs(accuracy - mean), weights=counts[counts > 0]))
    assert low < error < high
    error, low, high = calibration_error(labels, softmax(logits / 3))
    assert low < error < high < 0.06


def test_the_distance_is_mahalanobiss_to_the_nearest_class():
    calibration, _, features, labels, parts = fitted()
    known, classes = features[parts == "train"], labels[parts == "train"]
    centres = np.stack([known[classes == index].mean(axis=0) for index in range(3)])
    covariance = np.cov((known - centres[classes]).T, bias=True) + 0.05 * np.diag(calibration.deviation**2)
    expected = cdist(features, centres, "mahalanobis", VI=np.linalg.inv(covariance)).min(axis=1) ** 2
    np.testing.assert_allclose(calibration.distance(features) * calibration.limit, expected, atol=1e-3)


def test_few_new_photos_are_unsure_and_test_photos_decide_nothing():
    calibration, logits, features, labels, parts = fitted()
    tested = parts == "test"
    assert postprocess(calibration, logits[tested], features[tested])["unsure"].mean() == pytest.approx(0.025, abs=0.01)
    assert postprocess(calibration, logits, features + 50)["unsure"].all()
    assert postprocess(calibration, 0 * logits, features)["unsure"].all()
    features[tested], logits[tested] = 99, -logits[tested]
    np.testing.assert_equal(Calibration.fit(logits, features, labels, parts).arrays(), calibration.arrays())


def test_explain_and_predict_give_one_answer(graph_run, leaves, tmp_path):
    explained = plant_models.explain(graph_run, leaves / "photos", tmp_path)
    predicted = plant_models.predict(graph_run, leaves / "photos")
    np.testing.assert_allclose(explained["confidence"], predicted["confidence"], atol=1e-4)
    assert list(explained["unsure"]) == list(predicted["status"] == "unsure")


def test_pictures_of_no_leaf_are_far_from_a_model_of_leaves(graph_run, tmp_path):
    Image.new("RGB", (64, 64), "blue").save(tmp_path / "blank.png")
    Image.effect_noise((64, 64), 80).save(tmp_path / "noise.png")
    answers = list(plant_models.Predictor.open(graph_run).answers(sorted(tmp_path.iterdir())))
    assert [(answer.status, answer.distance > 1) for answer in answers] == [("unsure", True)] * 2
    assert list(plant_models.explain(graph_run, tmp_path, tmp_path / "maps")["unsure"]) == [True, True]
    assert graph_run.table("confidence").query("split == 'train'")["distance"].max() < 1
