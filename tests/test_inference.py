import shutil
from dataclasses import replace
from itertools import count

import keras
import numpy as np
import pandas as pd
import pytest
from conftest import REPOSITORY, command, probabilities

import plant_models
from plant_models import Run
from plant_models.deploy import litert_writer
from plant_models.deploy.inference import litert_copy
from plant_models.deploy.keras_runtime import keeping_trained_model, load_model, save_model
from plant_models.parallel import parallel_map

_CHANGES = count()


@pytest.fixture
def changed(lite_run, tmp_path):
    """The Lite run, with a model that now favours its first class."""
    shutil.copytree(lite_run.folder, tmp_path / "run")
    model = load_model(run := Run.open(tmp_path / "run"))
    # Unlike any other test's, so that its copy is not in the cache.
    model.get_layer("logits").bias.assign([50 + next(_CHANGES), 0, 0, 0])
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
    monkeypatch.setattr(litert_writer, "convert", lambda *_: other)
    assert litert_copy(changed) is None
    assert set(plant_models.predict(changed, "sample")["label"]) == {changed.classes[0]}


def test_predicting_needs_no_cache_that_can_be_written(lite_run, leaves, tmp_path, monkeypatch):
    expected = probabilities(plant_models.predict(lite_run, leaves / "photos"))
    (tmp_path / "file").touch()
    monkeypatch.setenv("PLANT_MODELS_CACHE", str(tmp_path / "file"))
    np.testing.assert_allclose(probabilities(plant_models.predict(lite_run, leaves / "photos")), expected, atol=1e-4)


def test_threads_can_share_a_predictor(lite_run):
    predictor, stored = plant_models.Predictor.open(lite_run), probabilities(lite_run.table("predictions"))
    for table in parallel_map(lambda _: plant_models.predict(predictor, "sample"), range(4)):
        np.testing.assert_allclose(probabilities(table), stored, atol=1e-4)


def test_a_model_that_was_just_saved_is_not_read_back_within_the_command(tmp_path):
    model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(1)])
    run = replace(Run.open(REPOSITORY / "tests/reference/run-format-1"), folder=tmp_path)
    with keeping_trained_model():
        with keeping_trained_model():
            save_model(model, tmp_path / "staged.keras")
        (tmp_path / "staged.keras").replace(run.model_file)
        assert load_model(run) is model
    assert load_model(run) is not model
