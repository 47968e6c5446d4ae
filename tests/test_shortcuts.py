"""Shortcuts class by class, and holding out each site."""

import shutil

import numpy as np
import pandas as pd
import pytest
from conftest import picture, write_photos
from PIL import ImageOps

import plant_models
from plant_models import PlantModelsError
from plant_models.data.dataset import prepare_dataset
from plant_models.data.findings import examine
from plant_models.data.sources import read_source
from plant_models.inputs import Preprocessing

CHEAP = {"image_size": 16, "segments": 4, "epochs": 1, "seeds": 1}


def test_one_class_with_its_own_background_is_named_though_the_mean_is_low(tmp_path):
    rng, labels = np.random.default_rng(0), ["rust", *"abcdefg"] * 15
    for number, label in enumerate(labels):
        shade = rng.integers(60, 120) + 100 * (label == "rust")
        ImageOps.expand(picture(number), 4, (shade,) * 3).save(tmp_path / f"{number}.png")

    def findings(labels):
        names = [f"{number}.png" for number in range(len(labels))]
        pd.DataFrame({"image": names, "label": labels}).to_csv(tmp_path / "labels.csv", index=False)
        return examine(prepare_dataset(read_source(tmp_path), Preprocessing(16)))

    found = findings(labels)
    assert found.shortcuts == ["rust"] and found.border_accuracy < 1 / 3
    assert found.serious[0].startswith("The photos of 'rust' can be told from the others")
    assert findings(rng.permutation(labels)).serious == []


@pytest.fixture
def sites(tmp_path):
    """Photo 20, in the south, is a copy of 0, in the north. 1 and 13 show one plant, and 21 has no site."""
    names = [f"{number}.png" for number in range(22)]
    write_photos(tmp_path / "data", names)
    shutil.copy(tmp_path / "data/0.png", tmp_path / "data/20.png")
    table = pd.DataFrame({"image": names, "label": ["rust", "scab"] * 11, "group": range(22)})
    table["Site"] = ["North"] * 7 + ["north "] + ["South"] * 13 + [""]
    table.loc[13, "group"] = 1
    table.to_csv(tmp_path / "data/labels.csv", index=False)
    return tmp_path / "data"


def test_each_site_is_tested_in_turn_and_nothing_leaks_into_it(sites, tmp_path):
    done = plant_models.sweep(sites, tmp_path / "out", "gcn", hold_out="site", **CHEAP)
    north, south, scores = set(range(8)), set(range(8, 21)), []
    for name, tested, learned in zip(
        done.results["run"], (north, south), (south - {13, 20}, north - {0, 1}), strict=True
    ):
        table = done.run(name).table("predictions")
        numbers, test = table["path"].str.removesuffix(".png").astype(int), table["split"] == "test"
        assert (set(numbers[test]), set(numbers[~test])) == (tested, learned)
        assert "2 other photos were left out" in done.run(name).notes[0]
        scores.append((table["label"] == table["predicted"])[test].mean())
    written = pd.read_csv(done.folder / "held_out.csv")
    assert list(written["held_out"]) == ["North", "South", "Mean of 2"] and list(written["test_photos"]) == [8, 13, 21]
    assert list(written["accuracy"]) == pytest.approx([*scores, np.mean(scores)], abs=1e-6)

    (sites / "labels.csv").write_text((sites / "labels.csv").read_text().replace("North", "South", 1))
    with pytest.raises(PlantModelsError, match="holds a sweep on other photos"):
        plant_models.sweep(sites, done.folder, "gcn", hold_out="site", **CHEAP)


def test_what_cannot_be_held_out_is_refused_before_training(sites, tmp_path):
    (sites / "labels.csv").write_text((sites / "labels.csv").read_text().replace("rust,10", "mildew,10"))
    for options, message in (
        ({"hold_out": "season"}, "no table of labels"),
        ({"hold_out": "site", "folds": 2}, "Leave one out"),
        ({"hold_out": "site"}, "With 'North' held out, too few photos of 'mildew'"),
    ):
        with pytest.raises(PlantModelsError, match=message):
            plant_models.sweep(sites, tmp_path / "out", "gcn", **options, **CHEAP)
    assert not (tmp_path / "out").exists()
