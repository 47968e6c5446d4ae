import shutil

import numpy as np
import pandas as pd
import pytest
from conftest import command, probabilities

import plant_models
from plant_models import Run
from plant_models.deploy import litert
from plant_models.deploy.inference import litert_copy
from plant_models.deploy.trained import load_model


@pytest.fixture
def changed(lite_run, tmp_path):
    """The Lite run, with a model that now favours its first class."""
    shutil.copytree(lite_run.folder, tmp_path / "run")
    model = load_model(run := Run.open(tmp_path / "run"))
    model.get_layer("logits").bias.assign([50 + len(tmp_path.name), 0, 0, 0])
    model.save(run.model_file)
    return run


def test_a_trained_run_predicts_and_is_scored_without_tensorflow(lite_run, tmp_path):
    stored, without = lite_run.table("predictions"), ("tensorflow", "keras")
    done = command("predict", lite_run.folder, "sample", "--csv", tmp_path / "out.csv", without=without)
    assert (done.returncode, done.stderr) == (0, "")
    np.testing.assert_allclose(probabilities(pd.read_csv(tmp_path / "out.csv")), probabilities(stored), atol=1e-4)
    assert (
        command("evaluate", lite_run.folder, "--no-figures", "--out", tmp_path / "e", without=without).returncode == 0
    )
    assert pd.read_csv(tmp_path / "e/metrics.csv")["accuracy"][0] == lite_run.metrics.loc["test", "accuracy"]


def test_a_changed_model_never_gets_the_earlier_copy(lite_run, changed):
    assert litert_copy(changed) not in (litert_copy(lite_run), None)
    assert set(plant_models.predict(changed, "sample")["label"]) == {changed.classes[0]}


def test_a_copy_that_disagrees_with_keras_is_not_used(lite_run, changed, monkeypatch):
    other = litert_copy(lite_run).read_bytes()
    monkeypatch.setattr(litert, "convert", lambda *_: other)
    assert litert_copy(changed) is None
    assert set(plant_models.predict(changed, "sample")["label"]) == {changed.classes[0]}
