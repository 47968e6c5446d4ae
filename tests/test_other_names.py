"""Photos that a table names, for `predict`, and classes that are named otherwise, for `evaluate`."""

import csv

import numpy as np
import pandas as pd
import pytest
from conftest import write_photos
from PIL import Image
from typer.testing import CliRunner

import plant_models
from plant_models import PlantModelsError, Predictor
from plant_models.cli import app
from plant_models.inputs import Preprocessing


def by_colour(batch):
    red = batch["image"][:, 0, 0, 0] / 255
    return {
        "probabilities": np.stack([1 - red, red], axis=1),
        "unsure": red < 0,
        "distance": red,
        "reason": [0] * len(red),
    }


MODEL = Predictor(["green", "red"], Preprocessing(8), by_colour)


@pytest.fixture
def photos(tmp_path):
    (tmp_path / "images").mkdir()
    for name, colour in (("Test_0", "red"), ("Test_1", "green"), ("Train_0", "red")):
        Image.new("RGB", (40, 40), colour).save(tmp_path / "images" / f"{name}.png")
    return tmp_path


def test_a_table_keeps_its_rows_order_and_columns(photos, monkeypatch):
    rows = [
        ["image_id", "Label", "predicted_label", "status", "self", "=sum"],
        ["Test_1", "007", "a", "error", "-3.50", "=1+1"],
        ["Test_9", "NA", "b", "", "", ""],
        ["Test_0", "1.10", "c", "", "", ""],
        ["", "", "d", "", "", ""],
        ["Test_1", "", "e", "", "", ""],
    ]
    (photos / "test.csv").write_text("\n".join(map(",".join, rows)))
    monkeypatch.setattr(Predictor, "open", lambda _: MODEL)
    done = CliRunner().invoke(app, ["predict", "model", str(photos / "test.csv"), "--csv", str(photos / "out.csv")])
    assert "2 photos could not be read" in str(done.exception) and "'Test_9'" in str(done.exception)
    rows[0][-1], rows[1][-1] = "'=sum", "'=1+1"
    assert [row[:6] for row in csv.reader((photos / "out.csv").read_text().splitlines())] == rows
    written = pd.read_csv(photos / "out.csv", keep_default_na=False)
    assert list(written["predicted_predicted_label"]) == ["green", "", "red", "", "green"]
    assert list(written["predicted_status"]) == ["ok", "error", "ok", "error", "ok"]
    with pytest.raises(PlantModelsError, match="your own file"):
        plant_models.predict(MODEL, photos / "test.csv", photos / "test.csv")


def test_a_workbook_may_lie_apart_from_its_photos(photos):
    (book := photos / "elsewhere/visits.xlsx").parent.mkdir()
    with pd.ExcelWriter(book) as writer:
        for sheet, name in (("May", "Test_0.png"), ("June", "Test_1.png")):
            pd.DataFrame({"plot": ["01"], "photo": [name]}).to_excel(writer, sheet_name=sheet, index=False)
    with pytest.raises(PlantModelsError, match="names a photo below"):
        plant_models.predict(MODEL, book)
    with pytest.raises(PlantModelsError, match="Pick one with --sheet"):
        plant_models.predict(MODEL, [book, photos])
    table = plant_models.predict(MODEL, [book, photos], sheet="June")
    assert table[["plot", "photo", "label"]].to_numpy().tolist() == [["01", "Test_1.png", "green"]]


def test_a_map_matches_classes_that_are_named_otherwise(graph_run, tmp_path, messages):
    data = write_photos(tmp_path / "data", ["Apple_scab/1.png", "Venturia/2.png", "rust/3.png", "mildew/4.png"])
    options = {"out": tmp_path / "out", "figures": False, "robustness": False}
    plant_models.evaluate(graph_run, data, map={"apple scab": "Scab", "Venturia": "scab"}, **options)
    labels = pd.read_csv(tmp_path / "out/predictions.csv", index_col="path")["label"]
    assert labels.to_dict() == {"Apple_scab/1.png": "scab", "Venturia/2.png": "scab", "rust/3.png": "rust"}
    assert "--map mildew=CLASS" in messages.text
    for wrong, message in (({"scab": "Venturia"}, "THEIRS is one of"), ({"mildew": "mould"}, "model has no such")):
        with pytest.raises(PlantModelsError, match=message):
            plant_models.evaluate(graph_run, data, map=wrong, **options)
