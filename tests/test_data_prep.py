import hashlib
import json
import shutil
import tarfile
import threading
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from conftest import write_photos

import plant_models
from data_prep import __main__ as data_targets
from data_prep import embrapa
from data_prep.catalogue import DATA_SETS, source_named
from data_prep.downloads import zips
from experiments import make_targets
from plant_models import PlantModelsError
from plant_models.registry import MODELS


@pytest.fixture
def served(tmp_path):
    """A folder, and its address on loopback."""
    (folder := tmp_path / "served").mkdir()
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield folder, f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def zip_of(names, file):
    return Path(shutil.make_archive(file.with_suffix(""), "zip", write_photos(file.with_suffix(""), names)))


def test_every_pair_of_model_and_data_set_is_a_target():
    for model in MODELS:
        for name in DATA_SETS:
            assert make_targets.split_target(f"{model}-{name}") == (model, name)


def test_only_the_first_command_falls_back_on_the_sample(tmp_path, monkeypatch, messages):
    def stop(source, *arguments, **options):
        raise InterruptedError(source.name)

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(plant_models, "train", stop, raising=False)
    with pytest.raises(InterruptedError, match="^sample$"):
        make_targets.train("plantxvit-apple")
    assert "Kaggle" in messages.text and "make data-apple" in messages.text
    for target, data in (("plantxvit-apple", Path("data")), ("gcn-apple", None), ("plantxvit-grape", None)):
        with pytest.raises(PlantModelsError, match="There is no .* data in"):
            make_targets.train(target, data)


def test_a_download_is_checked_counted_and_credited(served, tmp_path, monkeypatch, capsys):
    folder, address = served
    classes = ("Corn___Common_rust", "Corn___healthy", "Grape___healthy", "Background_without_leaves")
    archive = zip_of([f"Plant_leave/{name}/1.jpg" for name in classes], folder / "all.zip")

    def get(sha256):
        monkeypatch.setitem(
            DATA_SETS, "maize", replace(DATA_SETS["maize"], download=zips(f"{address}/all.zip", sha256=sha256))
        )
        data_targets.get("maize", tmp_path / "data")

    with pytest.raises(PlantModelsError, match="does not match"):
        get("0" * 64)
    assert not list((tmp_path / "data").iterdir())
    get(hashlib.sha256(archive.read_bytes()).hexdigest())
    printed = capsys.readouterr().out
    assert "2 photos, but 3,852 are published" in printed and "Hughes" in printed and "CC BY-SA" in printed
    assert len(source_named("plantvillage", tmp_path / "data").table) == 3


def test_plantvillages_leaf_maps_become_groups(tmp_path):
    names = [
        f"plantvillage/raw/{view}/Grape___rot/{n}f___GR {n}.JPG" for view in ("color", "segmented") for n in range(3)
    ]
    (maps := write_photos(tmp_path, names) / "plantvillage/leaf_grouping/filtered_leafmaps").mkdir(parents=True)
    (maps / "Grape___rot.csv").write_text('"File Name","Leaf #"\n"GR 0.JPG",7\n"GR 2.JPG",7\n')
    assert list(source_named("grape", tmp_path).table["group"]) == ["Grape___rot/7", "", "Grape___rot/7"]


def test_the_users_own_archive_in_coffees_layout(tmp_path, monkeypatch):
    inside = write_photos(tmp_path / "lara/classification/dataset", [f"leaf/{number}.jpg" for number in (1, 2, 3)])
    (inside / "dataset-full.csv").write_text("id,predominant_stress,rust\n1,2,1\n2,0,0\n3,5,1\n")
    archive = Path(shutil.make_archive(tmp_path / "lara", "gztar", tmp_path, "lara"))
    with monkeypatch.context() as earlier_python:
        earlier_python.delattr(tarfile, "data_filter", raising=False)
        with pytest.raises(PlantModelsError, match="give the folder as ARCHIVE"):
            data_targets.get("coffee", tmp_path / "data", archive)
    data_targets.get("coffee", tmp_path / "data", archive if hasattr(tarfile, "data_filter") else tmp_path / "lara")
    assert list(source_named("coffee", tmp_path / "data").table["label"]) == ["rust", "healthy"]


def test_embrapa_takes_the_cropped_classes(served, tmp_path):
    folder, address = served
    zip_of(["garbled/1.jpg", "garbled/2.jpg"], folder / "a.zip")
    names = ("Café - Rust - Cropped.zip", "Café - Rust.zip", "Soja - Mildew - Cropped.zip")
    (folder / "list").write_text(json.dumps({"bitstreams": [{"name": name, "bsLink": "/a.zip"} for name in names]}))
    embrapa.download(tmp_path / "data/embrapa", f"{address}/list")
    labels = source_named("embrapa", tmp_path / "data").table["label"]
    assert labels.value_counts().to_dict() == {"Café - Rust": 2, "Soja - Mildew": 2}
