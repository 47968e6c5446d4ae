"""Checking a model's guesses, and checking one's own labels."""

import shutil

import numpy as np
import pandas as pd
import pytest
from conftest import write_photos

import plant_models
from plant_models import PlantModelsError, Predictor
from plant_models.data.sources import read_source
from plant_models.inputs import Preprocessing
from plant_models.workflows import suspect_labels


def by_redness(batch):
    red = (batch["image"][:, 0, 0, 0] + 0.5) / 256
    nothing = np.zeros(len(red), int)
    return {"probabilities": np.c_[1 - red, red], "unsure": nothing > 0, "distance": nothing, "reason": nothing}


MODEL = Predictor(["<b>green", "red"], Preprocessing(8), by_redness)


@pytest.fixture
def field(tmp_path):
    return write_photos(tmp_path / "field", [f"plot {number % 2}/leaf #{number // 2}.png" for number in range(12)])


def test_photos_are_copied_by_guess_with_each_guess_in_turn(field, tmp_path):
    answers = plant_models.predict(MODEL, field, review=tmp_path / "review")
    by_content = {open(path, "rb").read(): row for path, row in answers.set_index("path").iterrows()}  # noqa: SIM115
    copies = sorted(tmp_path.glob("review/guesses/*/*.png"), key=lambda path: path.name)
    listed = pd.DataFrame([by_content[copy.read_bytes()] for copy in copies])
    assert len(copies) == 12 and [copy.parent.name for copy in copies] == list(
        listed["label"].str.replace("<b>", "_b_")
    )
    assert listed["label"].nunique() == 2 and listed.groupby("label").cumcount().is_monotonic_increasing
    page = (tmp_path / "review/review.html").read_text()
    assert "<b>green" not in page and page.count("leaf%20%23") == 12


def test_only_checked_photos_become_labels(field, tmp_path):
    review = tmp_path / "review"
    plant_models.predict(MODEL, field, field / "answers.csv", review=review)
    for guesses in (review, review / "guesses", field / "answers.csv"):
        with pytest.raises(PlantModelsError, match="guesses, which are not labels"):
            read_source(guesses)
    for copy in sorted(review.glob("guesses/*/*.png"))[:2]:
        shutil.move(copy, review / "checked/red")
    for folder in (review, review / "checked", shutil.make_archive(tmp_path / "sent", "zip", review)):
        assert list(read_source(folder).table["label"]) == ["red"] * 2

    plant_models.predict(MODEL, field, review=review)
    assert (len(list(review.glob("checked/red/*"))), len(list(review.glob("guesses/*/*.png")))) == (2, 10)
    with pytest.raises(PlantModelsError, match="new or empty folder with --review"):
        plant_models.predict(MODEL, field, review=field)


def test_changed_labels_head_the_list_with_their_true_class(tmp_path, monkeypatch):
    truth = np.arange(60) % 3
    labels = np.where(np.arange(60) < 3, (truth + 1) % 3, truth)
    write_photos(tmp_path / "data", [f"{'abc'[label]}/{number:02}.png" for number, label in enumerate(labels)])
    features = np.random.default_rng(0).normal(size=(60, 300)) + np.eye(3)[truth].repeat(100, axis=1)
    numbered = lambda dataset: features[dataset.table["path"].str[2:4].astype(int)]  # noqa: E731
    monkeypatch.setattr(suspect_labels, "pooled_features", numbered)
    found = plant_models.audit(tmp_path / "data", tmp_path / "out", labels=True).tables["suspect_labels"]
    assert sorted(found.to_numpy().tolist()) == [["a/02.png", "a", "c"], ["b/00.png", "b", "a"], ["c/01.png", "c", "b"]]
