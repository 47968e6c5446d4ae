"""Runs and exports of release 0.3.0 give the answers that they gave then."""

import numpy as np
import pandas as pd
import pytest
from conftest import REPOSITORY, probabilities

from plant_models import Predictor, Run
from plant_models.deploy.inference import keras_network
from plant_models.deploy.keras_runtime import load_model

REFERENCE = REPOSITORY / "tests/reference/format-1"
ANSWERS = pd.read_csv(REFERENCE / "answers.csv")


@pytest.mark.parametrize("name", ANSWERS["model"].unique())
def test_a_stored_model_gives_its_old_answers(format_1, name):
    if (format_1 / name / "config.json").exists():
        run = Run.open(format_1 / name)
        # In Keras, since making each run's LiteRT copy would take several times as long.
        predictor = Predictor.of_network(run, keras_network(run, load_model(run)))
    else:
        predictor = Predictor.open(format_1 / name)
    expected = ANSWERS[ANSWERS["model"] == name]
    answers = list(predictor.answers(REFERENCE / "pictures" / picture for picture in expected["picture"]))
    # 8-bit kernels round differently from one processor to another.
    tolerance = 5e-2 if "quantised" in name else 1e-3
    np.testing.assert_allclose([each.probabilities for each in answers], probabilities(expected), atol=tolerance)
    np.testing.assert_allclose([each.distance for each in answers], expected["distance"], rtol=5 * tolerance)
    assert [each.status for each in answers] == list(expected["status"])
    assert set(expected["status"]) == {"ok", "unsure"}
