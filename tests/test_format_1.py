"""Runs and exports of release 0.3.0 give the answers that they gave then."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from conftest import REPOSITORY, built, probabilities

import plant_models
from plant_models import Predictor, Run
from plant_models.deploy.keras_runtime import keras_network, load_model
from plant_models.explanations.lrp import layers_without_rule
from plant_models.workflows.explaining import explained_model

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


def test_a_stored_plantxvit_is_explained_exported_and_evaluated(format_1, tmp_path, monkeypatch):
    """It has the earlier layers for GELU and positions."""
    monkeypatch.chdir(format_1)  # its photos are recorded as `leaves`
    run = Run.open("plantxvit")
    table = plant_models.explain(run, "leaves/rust/rust0.png", tmp_path / "maps", raw=True)
    assert table["method"].item() == "lrp-epsilon-gamma-box"
    assert np.load((tmp_path / "maps" / table["file"].item()).with_suffix(".npy")).max() > 0
    assert plant_models.export(run, "onnx", tmp_path / "model.onnx").largest_difference < 1e-3
    scores = plant_models.evaluate(run, out=tmp_path / "scores", figures=False, robustness=False)
    assert scores.loc["test", "loss"] == pytest.approx(run.metrics.loc["test", "loss"], abs=1e-3)


@pytest.mark.parametrize("name", ["plantxvit", "cbam-vgg16"])
def test_stored_layers_have_lrp_rules_and_their_weights_keep_their_places(format_1, name):
    """A checkpoint holds each variable by its place, so a stopped run resumes only if these are the same."""
    run = Run.open(format_1 / name)
    stored = explained_model(run)
    today = built(replace(run.settings, tied_patches=False), len(run.classes))
    assert [each.shape for each in stored.network.variables] == [each.shape for each in today.variables]
    assert not layers_without_rule(stored.graph)
