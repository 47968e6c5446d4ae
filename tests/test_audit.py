import shutil

import numpy as np
import pandas as pd
import pytest
from conftest import command, picture, write_photos
from PIL import Image, ImageOps

import plant_models
from plant_models import PlantModelsError


def framed(root, by_class):
    """The middle of a photo always tells its class; its frame does only if `by_class`."""
    for number in range(120):
        photo = picture(number)
        photo.paste(("red", "blue")[number % 2], (28, 20, 36, 28))
        shade = 100 + 20 * (number % 2 if by_class else np.random.default_rng(number).integers(2))
        (root / "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
        ImageOps.expand(photo, 4, (shade,) * 3).save(root / "ab"[number % 2] / f"{number}.png")
    return root


def test_each_planted_fault_is_found_without_tensorflow(tmp_path):
    names = [f"{part}/{label}/{n}.png" for part in ("train", "test") for label in ("<i>", "=b") for n in range(3)]
    data = write_photos(tmp_path / "data", names)
    shutil.copy(data / "train/=b/0.png", data / "train/=b/again.png")
    shutil.copy(data / "train/=b/1.png", data / "train/<i>/mislabelled.png")
    ImageOps.mirror(Image.open(data / "train/=b/2.png")).save(data / "test/=b/leaked.jpg")
    for name in ("empty.jpg", "void.jpg"):
        (data / "train/=b" / name).touch()

    done = command("audit", data, "--out", tmp_path / "out", without=("tensorflow", "keras"))
    assert done.returncode == 0 and "2 exact, and 1 altered" in done.stdout and "Unreadable: 2" in done.stdout
    tables = {file.stem: pd.read_csv(file) for file in (tmp_path / "out").glob("*.csv")}
    assert set(tables["two_labels"]["path"]) == {"train/=b/1.png", "train/<i>/mislabelled.png"}
    assert set(tables["across_split"]["path"]) == {"train/=b/2.png", "test/=b/leaked.jpg"}
    assert (len(tables["copies"]), tables["copies"]["exact"].sum(), len(tables["unreadable"])) == (6, 4, 2)
    assert tables["classes"].to_numpy().tolist() == [["<i>", 7, 7, 3, 4], ["'=b", 8, 6, 4, 4]]
    page = (tmp_path / "out/report.html").read_text()
    assert "<i>" not in page and "mislabelled.png" in page and page.count("data:image/jpeg") == 2 + 2 + 6 + 12


@pytest.mark.parametrize("by_class", [True, False])
def test_a_telling_border_is_a_shortcut_and_a_telling_middle_is_not(tmp_path, by_class):
    done = plant_models.audit(framed(tmp_path / "data", by_class), tmp_path / "out")
    accuracy = done.tables["shortcut"]["border_accuracy"][0]
    assert accuracy > 0.95 if by_class else accuracy < 0.65
    assert ("shortcut" in done.summary[-1]) == by_class


def test_train_repeats_a_serious_finding(tmp_path, messages):
    options = {"image_size": 16, "segments": 4, "epochs": 1, "figures": False}
    run = plant_models.train(framed(tmp_path / "data", True), "gcn", tmp_path / "run", **options)
    assert "outer edge" in messages.text and "outer edge" in run.notes[0]


def test_an_audit_replaces_only_an_audit(leaves, tmp_path):
    for _ in range(2):
        plant_models.audit(leaves / "photos", tmp_path / "out")
    with pytest.raises(PlantModelsError, match="not an audit"):
        plant_models.audit(leaves / "photos", tmp_path)
