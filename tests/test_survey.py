"""`--by`: incidence and mean severity for each group of photos."""

import numpy as np
import pandas as pd
import pytest
from conftest import cli
from scipy import stats

import plant_models
from plant_models import PlantModelsError, Predictor
from plant_models.survey.incidence import Answers, HeldOut, incidences
from plant_models.survey.summaries import Diagnoses, held_out_rows
from plant_models.tasks import Grade, MultiLabel


def answered(present, rng, sensitivity=0.8, specificity=0.9, unsure=0.1):
    """What a model says of leaves. Its guesses are tosses of a coin."""
    guessed = rng.random(len(present)) < unsure
    chances = np.where(guessed, 0.5, np.where(present, sensitivity, 1 - specificity))
    return (rng.random(len(present)) < chances)[:, None], guessed


def held_out(size, rng, **rates):
    present = np.arange(size) % 2 == 0
    return HeldOut(*answered(present, rng, **rates), present[:, None])


def sure(named, photos):
    return Answers((np.arange(photos) < named)[:, None], np.zeros(photos, bool))


def wilson(count, photos):
    return tuple(stats.binomtest(count, photos).proportion_ci(method="wilson"))


def rows(labels, unsure=()):
    return pd.DataFrame({"label": labels, "status": ["unsure" if n in unsure else "ok" for n in range(len(labels))]})


def test_with_well_known_rates_the_estimate_is_rogan_and_gladens():
    known = held_out(40_000, np.random.default_rng(0), unsure=0)
    (estimate,) = incidences(sure(60, 200), known, [0])
    assert estimate.value == pytest.approx((0.3 + 0.9 - 1) / (0.8 + 0.9 - 1), abs=0.01)
    np.testing.assert_allclose(estimate[1:], (np.array(wilson(60, 200)) - 0.1) / 0.7, atol=0.012)
    assert incidences(sure(10, 200), known, [0])[0][:2] == (0, 0)  # fewer than false alarms would give


@pytest.mark.parametrize("named", [0, 12, 40])
def test_a_faultless_model_gets_wilsons_interval(named):
    known = held_out(20_000, np.random.default_rng(0), sensitivity=1, specificity=1, unsure=0)
    np.testing.assert_allclose(incidences(sure(named, 40), known, [0])[0], (named / 40, *wilson(named, 40)), atol=0.015)


def test_intervals_hold_the_truth_though_far_more_photos_are_unsure_in_the_field():
    rng, held = np.random.default_rng(0), []
    for truth in np.linspace(0, 1, 100):
        plot = Answers(*answered(rng.random(100) < truth, rng, unsure=0.4))
        _, low, high = incidences(plot, held_out(400, rng), [0])[0]
        held.append(low <= truth <= high and high - low < 0.55)
    assert np.mean(held) >= 0.9


def test_a_look_alike_disease_does_not_pass_for_an_outbreak():
    """Half of the leaves with the second disease are called the first. The third is never mistaken."""
    truth = np.repeat([0, 1, 2], [200, 100, 700])
    said = np.where((truth == 1) & (np.arange(1000) % 2 == 0), 0, truth)
    known = HeldOut(np.eye(3, dtype=bool)[said], np.zeros(1000, bool), np.eye(3, dtype=bool)[truth])
    (first,) = incidences(Answers(known.named[truth == 1], known.unsure[truth == 1]), known, [0])
    assert first.low == 0 and first.value < 0.15


def test_without_error_rates_the_interval_allows_for_every_unsure_leaf():
    plot = Answers((np.arange(50) < 14)[:, None], np.arange(50) < 4)
    np.testing.assert_allclose(incidences(plot, None, [0])[0], (10 / 46, wilson(10, 50)[0], wilson(14, 50)[1]))


def test_a_plot_of_almost_nothing_but_guesses_gets_no_number():
    plot = Answers(np.ones((10, 1), bool), np.arange(10) < 8)
    for known in (None, held_out(400, np.random.default_rng(0))):
        assert np.isnan(incidences(plot, known, [0])).all()


def test_each_of_a_leafs_diseases_counts():
    task = MultiLabel(["healthy", "rust", "scab"], ["healthy"], [0.5] * 3)
    summary = Diagnoses.of(task, None).summary(rows(["rust+scab", "rust", "healthy", "healthy", "scab"], {4}), None)
    assert summary.set_index("disease")["incidence"].to_dict() == {"any disease": 0.5, "rust": 0.5, "scab": 0.25}
    assert set(summary["unsure"]) == {1}


@pytest.mark.parametrize("classes, values", [(["0", "3", "9"], [0, 3, 9]), (["healthy", "mild", "bad"], [0, 1, 2])])
def test_grades_get_a_mean_with_students_interval(classes, values):
    places = [0, 1, 1, 2, 1, 0, 1, 2]
    first = Diagnoses.of(Grade(classes), None).summary(rows(np.take(classes, places)), None).iloc[0]
    grades = np.take(values, places)
    expected = grades.mean(), *stats.ttest_1samp(grades, 0).confidence_interval()
    np.testing.assert_allclose(first.filter(like="mean_grade").astype(float), expected)
    assert (first["disease"], first["incidence"]) == ("any disease", 0.75)


def test_predict_sums_up_a_survey_table(lite_run, leaves, tmp_path, capsys, messages):
    names = sorted(photo.name for photo in (leaves / "photos").rglob("*.jpg"))[:11]
    survey = pd.DataFrame({"photo": [*names, names[0], "lost.jpg"], "Plot": ["10", "02"] * 5 + ["", "10", "10"]})
    survey = survey.assign(date=["9 May"] * 6 + ["1 June"] * 5 + ["9 May"] * 2, percent_diseased=range(13))
    survey.to_csv(file := tmp_path / "survey.csv", index=False)
    with pytest.raises(PlantModelsError, match="column 'site'. Its columns are photo, Plot"):
        plant_models.predict("no model is needed yet", [file, leaves / "photos"], by="site")
    with pytest.raises(PlantModelsError, match="1 photos could not be read"):
        cli("predict", lite_run.folder, file, leaves / "photos", "--by", "plot, date", "--csv", tmp_path / "out.csv")

    each = pd.read_csv(tmp_path / "out.csv")
    summary = pd.read_csv(tmp_path / "out_by_Plot_date.csv", dtype={"Plot": str})
    rust = summary[summary["disease"] == "rust"]
    assert rust[["Plot", "date", "photos", "unread", "mean_percent_diseased"]].to_numpy().tolist() == [
        ["10", "9 May", 4, 1, 4.5], ["10", "1 June", 2, 0, 7], ["02", "9 May", 3, 0, 3], ["02", "1 June", 2, 0, 8],
        ["(blank)", "1 June", 1, 0, 10],
    ]  # fmt: skip
    assert rust["diseased"].sum() == len(each[:11].query("label == 'rust' and status == 'ok'"))
    assert rust["unsure"].sum() == (each["status"][:11] == "unsure").sum()
    assert summary.dropna(subset="incidence").eval("0 <= incidence_low <= incidence <= incidence_high <= 1").all()
    known = (lite_run.table("split")["split"] != "train").sum()
    assert len(held_out_rows(lite_run)) == known and f"its {known} held-out photos" in messages.text
    assert "counted once" in messages.text and "any disease" in capsys.readouterr().out
    assert (tmp_path / "out_by_Plot_date.png").exists()

    plant_models.predict(Predictor.open(lite_run), leaves / "photos/rust", by="folder")
    assert "not corrected" in messages.text
