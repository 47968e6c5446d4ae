"""Only what we wrote and is unchanged is replaced or removed, and none of it is read back as a photo."""

import shutil

import pandas as pd
import pytest
from conftest import picture, write_photos

import plant_models
from plant_models import PlantModelsError
from plant_models.data.photo_files import photos_under
from plant_models.data.sources import read_source
from plant_models.files import files_under
from plant_models.outputs import Outputs
from plant_models.training.checkpoint import Checkpoint

TINY_GRAPH = {"image_size": 32, "segments": 12, "epochs": 1, "figures": False}


def write(outputs, files, **options):
    with outputs.writing(**options) as stage:
        for name, text in files.items():
            (stage / name).write_text(text)


def contents(folder):
    return {name: (folder / name).read_bytes() for name in files_under(folder)}


def test_only_unchanged_files_are_replaced_or_removed(tmp_path):
    write(Outputs(tmp_path, "test"), dict.fromkeys("abc", "1"))
    (tmp_path / "b").write_text("edited")
    (tmp_path / "d").write_text("mine")
    before = contents(tmp_path)
    for name in "bd":
        with pytest.raises(PlantModelsError, match=f"{name} (was edited|is your own)"):
            write(Outputs(tmp_path, "test"), {"a": "2", name: "2"})
    assert contents(tmp_path) == before
    write(Outputs(tmp_path, "test"), {"a": "2"}, outdated="abcd")
    assert {file.name: file.read_text() for file in tmp_path.glob("?")} == {"a": "2", "b": "edited", "d": "mine"}


def test_a_command_killed_while_publishing_still_knows_its_files(tmp_path, monkeypatch):
    def move_one(stage, folder, last):
        (stage / "a").replace(folder / "a")
        raise KeyboardInterrupt

    write(Outputs(tmp_path, "test"), dict.fromkeys("abc", "1"))
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("plant_models.outputs._move", move_one)
        write(Outputs(tmp_path, "test"), dict.fromkeys("abc", "2"), last="c")
    assert not (tmp_path / "c").exists()
    write(Outputs(tmp_path, "test"), dict.fromkeys("abc", "3"))
    assert {file.read_text() for file in tmp_path.glob("?")} == {"3"}


def test_predictions_are_replaced_until_they_are_edited(format_1, tmp_path):
    def predict(label, file):
        plant_models.predict(format_1 / "lite.tflite", format_1 / "leaves" / label, tmp_path / file)

    for label in ("rust", "scab"):
        predict(label, "a.csv")
    written = (tmp_path / "a.csv").read_text()
    # The second has no record, like a file from release 0.3.
    for file in ("a.csv", "b.csv"):
        (tmp_path / file).write_text(edited := written.replace(",scab,", ",rust,", 1))
        with pytest.raises(PlantModelsError, match=f"{file} .*edited"):
            predict("rust", file)
        assert (tmp_path / file).read_text() == edited
    (tmp_path / "b.csv").write_text(written)
    predict("rust", "b.csv")
    assert (tmp_path / ".replaced-1/b.csv").read_text() == written


def test_overwrite_keeps_the_old_model_until_there_is_a_new_one(format_1, tmp_path, monkeypatch, messages):
    def train(**options):
        return plant_models.train(format_1 / "leaves", "gcn", tmp_path, **TINY_GRAPH | options)

    def save_and_stop(checkpoint, file, save=Checkpoint.save):
        save(checkpoint, file)
        raise KeyboardInterrupt

    run = train()
    plant_models.evaluate(run, figures=False, robustness=False)
    (tmp_path / "evaluations/test/per_class.csv").write_text("edited")
    write_photos(tmp_path, ["figures/thesis.png"])
    before = contents(tmp_path)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Checkpoint, "save", save_and_stop)
        train(overwrite=True, epochs=2)
    assert before.items() <= contents(tmp_path).items()

    (tmp_path / "config.json").write_text("{")
    assert len(train(overwrite=True, epochs=2).table("history")) == 2 and "Resuming after epoch 1" in messages.text
    assert (tmp_path / "figures/thesis.png").exists() and not (tmp_path / ".replacement").exists()
    assert [file.name for file in tmp_path.glob("evaluations/test/[!.]*")] == ["per_class.csv"]

    theirs, killed = tmp_path / ".partial-1-1-model.onnx", tmp_path / ".partial-1-1-checkpoint.safetensors"
    theirs.touch(), killed.touch()
    (tmp_path / "predictions.csv").write_text("edited")
    train(epochs=2)
    assert theirs.exists() and not killed.exists()
    with pytest.raises(PlantModelsError, match="predictions.csv was edited"):
        train(overwrite=True)


def test_overwrite_sets_aside_a_run_of_release_0_3_and_refuses_another_tools_folder(format_1, tmp_path):
    def train(folder):
        plant_models.train(format_1 / "leaves", "gcn", folder, overwrite=True, **TINY_GRAPH)

    folder = shutil.copytree(format_1 / "gcn-gat", tmp_path / "run")
    shutil.copytree(format_1 / "graph-savedmodel", folder / "saved_model")
    (folder / "config.json").write_text("")
    (folder / "history.csv").write_text("edited")
    train(folder)
    assert [file.read_text() for file in folder.glob(".replaced-*/history.csv")] == ["edited"]
    assert not list(folder.glob("saved_model/*.pb"))
    (tmp_path / "config.json").write_text('{"model_type": "vit"}')
    with pytest.raises(PlantModelsError, match="not a run"):
        train(tmp_path)


def test_heatmaps_of_another_photo_of_that_name_stay(format_1, tmp_path):
    def explain(photo):
        return plant_models.explain(format_1 / "gcn-gat", tmp_path / photo, out)["file"].item()

    out = shutil.copytree(format_1 / "heatmaps", tmp_path / "out")
    earlier = (out / "rust0_attention.png").read_bytes()
    write_photos(tmp_path, ["a/rust0.png", "b/rust0.png"])
    files = [explain(f"{folder}/rust0.png") for folder in "aba"]
    assert files[0] == files[2] != files[1] and (out / "rust0_attention.png").read_bytes() == earlier
    assert sorted(pd.read_csv(out / "heatmaps.csv")["file"]) == sorted({"rust0_attention.png", *files})
    picture(0).save(out / files[0])
    with pytest.raises(PlantModelsError, match=f"{files[0]} was edited"):
        explain("a/rust0.png")


def test_audits_of_other_photos_of_that_name_stay(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_photos(tmp_path, [f"{year}/leaves/{label}/0.png" for year in (1, 2) for label in "ab"])
    folders = [plant_models.audit(f"{year}/leaves").folder for year in (1, 2, 1)]
    assert [folder.name for folder in folders] == ["audit-leaves", "audit-leaves-2", "audit-leaves"]
    with pytest.raises(PlantModelsError, match="audit of other photos"):
        plant_models.audit("2/leaves", folders[0])


@pytest.mark.parametrize("edited", ["graph-savedmodel/model_card.md", "lite.tflite.card.md"])
def test_an_edited_model_card_stops_an_export(format_1, tmp_path, edited):
    shutil.copytree(format_1 / "graph-savedmodel", tmp_path / "graph-savedmodel")
    shutil.copy(format_1 / "lite.tflite", tmp_path)
    (tmp_path / edited).write_text("Approved by the lab.")
    kind, out = ("litert", "lite.tflite") if "lite" in edited else ("savedmodel", "graph-savedmodel")
    with pytest.raises(PlantModelsError, match="card.md .*edited"):
        plant_models.export(format_1 / "plantxvit", kind, tmp_path / out)


def test_an_export_replaces_an_earlier_one(format_1, tmp_path):
    out = shutil.copytree(format_1 / "graph-savedmodel", tmp_path / "export")
    for _ in range(2):
        assert plant_models.export(format_1 / "gcn-gat", out=out).agreement == 1
    assert len(list(tmp_path.glob(".replaced-*"))) == 1


def test_our_own_pictures_are_not_photos(format_1, tmp_path):
    leaves = shutil.copytree(format_1 / "leaves", tmp_path / "leaves")
    photos = [*photos_under(leaves), write_photos(leaves, ["scab/soaked_in_lime.png"]) / "scab/soaked_in_lime.png"]
    for name in ("heatmaps", "sweep", "gcn-gat"):
        shutil.copytree(format_1 / name, leaves / "runs" / name)
    write_photos(leaves, ["runs/gcn-gat/figures/roc.png"])
    plant_models.explain(format_1 / "gcn-gat", photos[0], leaves / "rust")
    assert list(photos_under(leaves)) == photos
    assert dict(read_source(leaves).table["label"].value_counts()) == {"healthy": 20, "rust": 20, "scab": 21}
