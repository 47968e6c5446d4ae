import re
import shutil

import numpy as np
import pandas as pd
import pytest
from conftest import command, picture, write_photos
from PIL import Image, ImageOps

import plant_models
from plant_models import PlantModelsError
from plant_models.data.dataset import prepare_dataset
from plant_models.data.findings import examine
from plant_models.data.sources import read_source
from plant_models.inputs import Preprocessing
from plant_models.workflows.audit import _write_audit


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
    assert page.count("<b>Exact copy</b> of 1") == 1 + 2 and page.count("<b>Altered copy</b> of 1") == 1 + 1


def test_the_copy_with_the_other_label_is_shown_however_large_its_set(tmp_path):
    data = write_photos(tmp_path / "data", ["rust/0.png", "scab/0.png"])
    for name in (*(f"rust/{number}.png" for number in range(1, 9)), "scab/last.png"):
        shutil.copy(data / "rust/0.png", data / name)
    plant_models.audit(data, tmp_path / "out")
    section = re.search("several labels</h2>(.*?)<h2>", (tmp_path / "out/report.html").read_text(), re.DOTALL)[1]
    assert "scab/last.png" in section and "6 of the set's 10 photos" in section


def test_suspect_labels_are_shown_in_their_order(leaves, tmp_path):
    dataset = prepare_dataset(read_source(leaves / "photos"), Preprocessing(16))
    suspects = dataset.table.loc[[30, 2], ["path", "label"]].assign(suggested="<u>")
    _write_audit(dataset, examine(dataset), tmp_path, suspects)
    section = re.search("second look</h2>(.*?)<h2>", (tmp_path / "report.html").read_text(), re.DOTALL)[1]
    assert re.findall("<small>(.*?)</small>", section) == list(suspects["path"])
    assert section.count("data:image/jpeg") == section.count("&lt;u&gt;") == 2
    assert pd.read_csv(tmp_path / "suspect_labels.csv").equals(suspects.reset_index(drop=True))


@pytest.mark.parametrize("by_class", [True, False])
def test_a_telling_border_is_a_shortcut_and_a_telling_middle_is_not(tmp_path, by_class):
    done = plant_models.audit(framed(tmp_path / "data", by_class), tmp_path / "out")
    accuracy = done.tables["shortcut"]["border_accuracy"][0]
    assert accuracy > 0.95 if by_class else accuracy < 0.65
    assert ("shortcut" in done.summary[-1]) == by_class


def test_train_repeats_a_serious_finding(tmp_path, messages):
    options = {"image_size": 16, "segments": 4, "epochs": 1, "figures": False}
    run = plant_models.train(framed(tmp_path / "data", True), "gcn", tmp_path / "run", **options)
    assert "by their background" in messages.text and "by their background" in run.notes[0]


def test_an_audit_replaces_only_an_audit(leaves, tmp_path):
    for _ in range(2):
        plant_models.audit(leaves / "photos", tmp_path / "out")
    with pytest.raises(PlantModelsError, match="not an audit"):
        plant_models.audit(leaves / "photos", tmp_path)
