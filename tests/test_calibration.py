import re
from functools import partial

import numpy as np
import pandas as pd
import pytest
from conftest import cli, picture
from PIL import Image, ImageFilter
from scipy import special
from scipy.ndimage import laplace
from scipy.optimize import minimize_scalar
from scipy.spatial.distance import cdist
from skimage.measure import block_reduce
from sklearn.calibration import calibration_curve
from sklearn.metrics import log_loss

import plant_models
from plant_models import reasons
from plant_models.data.quality import photo_quality
from plant_models.evaluation.limits import Scored, fit_calibration, fit_temperature, measures_of
from plant_models.evaluation.reliability import calibration_error, unscaled
from plant_models.tasks import SingleLabel

softmax = partial(special.softmax, axis=-1)


def overconfident(count, factor):
    """Logits that are `factor` times too large for the labels drawn from them."""
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 2, (count, 3))
    return factor * logits, (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)


def scored(seed, count=900, shift=0.0, margin=9.0):
    """Three classes of one crop. The first axis is the crop, the next three the signs, and the fifth the field."""
    rng, labels = np.random.default_rng(seed), np.arange(count) % 3
    signs = np.eye(8)[labels + 1] + rng.normal(0, 0.1, (count, 8))
    features = 4 * np.eye(8)[0] + signs + shift * np.eye(8)[4]
    logits = margin * np.eye(3)[labels] + rng.normal(0, 1, (count, 3))
    quality = rng.uniform((100, 0.1), (200, 0.2), (count, 2))
    return {"logits": logits, "features": features, "embedding": signs, "quality": quality}, labels


def with_views(seed, margin=9.0):
    (photos, labels), (views, _) = scored(seed), scored(seed + 1, shift=np.linspace(-3, 3, 900)[:, None], margin=margin)
    outputs = {name: np.concatenate([photos[name], views[name]]) for name in photos}
    rows = {"label": np.tile(labels, 2).astype(str), "source": "one", "view": np.repeat(["", "field"], 900)}
    return Scored(outputs, pd.DataFrame(rows))


def calibrated(known, held_out, blurred, metric, trained_on_views):
    measures = measures_of(task := SingleLabel(list("012")), known, metric)
    return fit_calibration(
        task, measures, known.measured(measures), held_out.measured(measures), blurred, trained_on_views
    )


def temperature_of(logits, labels):
    return fit_temperature(SingleLabel(list("012")[: logits.shape[1]]), logits, labels.astype(str))


@pytest.fixture(scope="module")
def calibration():
    return calibrated(with_views(0), with_views(2), np.full((5, 2), 0.03), "cosine", True)


def reasons_for(calibration, outputs):
    return pd.Series(np.array(reasons.REASONS)[calibration.postprocess(outputs)["reason"]])


@pytest.mark.parametrize("factor", [0.5, 3])
def test_the_temperature_is_the_one_that_made_the_logits(factor):
    logits, labels = overconfident(4000, factor)
    best = minimize_scalar(lambda t: log_loss(labels, softmax(logits / t)), bounds=(0.1, 9)).x
    assert temperature_of(logits, labels) == pytest.approx(best, rel=0.01) == pytest.approx(factor, rel=0.06)
    np.testing.assert_allclose(unscaled(softmax(logits / best), best), softmax(logits), atol=1e-9)


def test_a_few_faultless_photos_do_not_give_certainty():
    logits = 20 * np.eye(2)[labels := np.arange(8) % 2]
    assert softmax(logits / temperature_of(logits, labels)).max() == pytest.approx(0.9, abs=0.01)


def test_the_calibration_error_is_scikit_learns_curve_weighted_by_its_bins():
    logits, labels = overconfident(1000, 3)
    confidence = softmax(logits).max(axis=1)
    accuracy, mean = calibration_curve(logits.argmax(axis=1) == labels, confidence, n_bins=10, strategy="uniform")
    counts = np.histogram(confidence, 10, (0, 1))[0]
    error, low, high = calibration_error(logits.argmax(axis=1) == labels, confidence)
    assert error == pytest.approx(np.average(abs(accuracy - mean), weights=counts[counts > 0]))
    assert low < error < high
    error, low, high = calibration_error(logits.argmax(axis=1) == labels, softmax(logits / 3).max(axis=1))
    assert low < error < high < 0.06


def test_the_distance_is_the_cosine_distance_to_the_nearest_prototype(calibration):
    outputs, _ = scored(5, 30)
    (check,) = (check for check in calibration.checks if check.reason == reasons.NOT_THIS_CROP)
    expected = cdist(outputs["features"], check.measure.prototypes.T, "cosine").min(axis=1)
    np.testing.assert_allclose(check.measure(outputs) * check.measure.limit, expected, atol=1e-5)


def test_or_mahalanobiss_to_the_nearest_class():
    known, (outputs, _) = with_views(0), scored(5, 30)
    measure = calibrated(known, with_views(2), None, "mahalanobis", True).checks[0].measure

    def rooted(features):
        """Only the first feature is never negative."""
        return np.column_stack([np.sqrt(features[:, 0]), features[:, 1:]])

    features, classes = rooted(known.outputs["features"]), known.labels.astype(int)
    centres = np.stack([features[classes == index].mean(axis=0) for index in range(3)])
    covariance = np.cov((features - centres[classes]).T, bias=True) + 0.05 * np.diag(measure.deviation**2)
    expected = cdist(rooted(outputs["features"]), centres, "mahalanobis", VI=np.linalg.inv(covariance)).min(axis=1) ** 2
    np.testing.assert_allclose(measure(outputs) * measure.limit, expected, atol=1e-3)


def test_what_a_resize_filter_changes_is_no_new_scene_once_resampled_views_show_it():
    def unsure_share(kind):
        known = with_views(0)
        known.rows["view"] = known.rows["view"].replace("field", kind)
        calibration = calibrated(known, with_views(2), None, "mahalanobis", False)
        return calibration.postprocess(scored(5, shift=1)[0])["unsure"].mean()

    assert unsure_share("resampled") < 0.05 < 0.95 < unsure_share("field")


@pytest.mark.parametrize(
    ("change", "confidence", "reason"),
    [
        ({}, 0.8, ""),
        ({}, 0.45, reasons.TOO_CLOSE),
        ({"features": 2 * np.eye(8)[4]}, 0.8, reasons.NEW_CONDITIONS),
        ({"features": 2 * np.eye(8)[4]}, 0.9, ""),
        ({"features": 9 * np.eye(8)[7]}, 0.999, reasons.NOT_THIS_CROP),
        ({"embedding": 0.4, "scale": True}, 0.8, reasons.UNKNOWN_DISEASE),
        ({"embedding": 0.4, "scale": True}, 0.97, reasons.UNKNOWN_DISEASE),
        ({"embedding": 0.4, "scale": True}, 0.99, ""),
        ({"quality": np.array([0.65, 0.65]), "scale": True}, 0.999, ""),
        ({"quality": np.array([0.1, 1]), "scale": True}, 0.999, reasons.TOO_DARK),
        ({"quality": np.array([1, 0.1]), "scale": True}, 0.999, reasons.TOO_BLURRED),
    ],
)
def test_each_kind_of_photo_gets_its_own_reason(calibration, change, confidence, reason):
    outputs, labels = scored(5)
    for name in change.keys() - {"scale"}:
        outputs[name] = outputs[name] * change[name] if "scale" in change else outputs[name] + change[name]
    wanted = np.where(np.eye(3, dtype=bool)[labels], confidence, (1 - confidence) / 2)
    outputs["logits"] = np.log(wanted) * calibration.temperature
    assert (reasons_for(calibration, outputs) == reason).mean() > 0.65
    assert list(calibration.postprocess(outputs)["unsure"]) == list(reasons_for(calibration, outputs) != "")


def test_few_new_photos_of_the_same_kind_are_unsure(calibration):
    assert calibration.postprocess(scored(7)[0])["unsure"].mean() < 0.05


def test_a_model_that_is_sure_and_wrong_on_views_answers_nothing_under_new_conditions():
    calibration = calibrated(with_views(0), with_views(2, margin=-30.0), None, "cosine", True)
    assert (reasons_for(calibration, scored(5, shift=2)[0]) == reasons.NEW_CONDITIONS).mean() > 0.9


def test_confidence_never_lets_a_new_scene_pass_for_a_model_that_was_not_trained_on_views():
    calibration = calibrated(with_views(0), with_views(2), None, "cosine", False)
    assert calibration.postprocess(scored(5, shift=2, margin=99.0)[0])["unsure"].all()
    assert calibration.postprocess(scored(5)[0])["unsure"].mean() < 0.06


def test_quality_is_the_best_blocks_brightness_and_laplacian():
    pixels = np.asarray(picture(0, (34, 34)))
    grey = pixels.mean(axis=-1)
    blocks = [block_reduce(each[1:-1, 1:-1], 8, np.mean).max() for each in (grey, np.abs(laplace(grey)))]
    np.testing.assert_allclose(photo_quality(pixels[None])[0], [blocks[0], blocks[1] / (blocks[0] + 1)])


def test_a_spoilt_photo_is_told_what_would_help(lite_run, leaves, tmp_path, capsys):
    photo = Image.open(leaves / "photos/rust/leaf_00002.jpg")
    photo.point(lambda value: value // 10).save(tmp_path / "dark.png")
    photo.filter(ImageFilter.GaussianBlur(30)).save(tmp_path / "soft.png")
    assert list(plant_models.predict(lite_run, tmp_path)["reason"]) == [reasons.TOO_DARK, reasons.TOO_BLURRED]
    cli("predict", lite_run.folder, tmp_path / "dark.png")
    assert re.search(r"unsure\t.*more light\. Only guesses: \w+ \(\d+%\), \w+ ", capsys.readouterr().out)


def test_evaluate_counts_the_answers(graph_run, tmp_path, capsys):
    cli("evaluate", graph_run.folder, "--out", tmp_path, "--no-figures", "--no-robustness")
    tested = pd.read_csv(tmp_path / "predictions.csv")[pd.read_csv(tmp_path / "confidence.csv")["status"] == "ok"]
    right = (tested["label"] == tested["predicted"]).sum()
    assert re.search(rf"answered {len(tested)} of the \d+ test photos, {right} of them", capsys.readouterr().out)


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
    assert graph_run.table("confidence").query("split == 'train'")["distance"].quantile(0.9) < 1
