import json
import os
import re
import shutil
import subprocess
import sys
from functools import partial

import numpy as np
import pandas as pd
import pytest
from conftest import REPOSITORY, TINY, picture
from PIL import Image
from sklearn.metrics import accuracy_score

import plant_models
from plant_models import PlantModelsError, Run
from plant_models.data.photos import read_photo
from plant_models.data.preparation import resize
from plant_models.deploy import saved_model
from plant_models.errors import WeightsUnavailable
from plant_models.reporting import embeddings
from plant_models.workflows.train import default_folder


def probabilities(table):
    return table.filter(regex="^p_").to_numpy()


def command(*arguments):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("TF_")}
    return subprocess.run(
        [sys.executable, "-m", "plant_models", *map(str, arguments)], capture_output=True, text=True, env=environment
    )


@pytest.fixture(scope="module")
def exported(run, tmp_path_factory):
    return plant_models.export(run, out=tmp_path_factory.mktemp("export"))


def test_the_run_folder_keeps_its_contract(run):
    def header(name):
        return (run.folder / f"{name}.csv").read_text().partition("\n")[0]

    assert header("split") == "path,label,group,split"
    assert header("metrics").startswith("split,n,loss,accuracy,precision,recall,f1,auc,kappa,precision_weighted")
    assert header("predictions") == "path,split,label,predicted,p_healthy,p_multiple_diseases,p_rust,p_scab"
    assert "seconds" in header("history")
    assert {file.stem for file in run.folder.glob("figures/*")} == {"curves", "confusion_matrix", "roc", "tsne", "umap"}
    assert len(list(run.folder.glob("heatmaps/class_*.png"))) == 4
    for split, rows in run.table("predictions").groupby("split"):
        assert run.metrics.loc[split, "accuracy"] == pytest.approx(accuracy_score(rows["label"], rows["predicted"]))
    sources = re.findall(r'(?:src|href)="(.{5})', (run.folder / "report.html").read_text())
    assert len(sources) >= 9 and set(sources) == {"data:"}
    assert Run.open(run.folder) == run


def test_a_finished_run_is_kept(run, leaves, tmp_path):
    written = run.model_file.stat().st_mtime_ns
    assert plant_models.train(leaves / "photos", out=run.folder, **TINY) == run
    with pytest.raises(PlantModelsError, match="optimizer: adam there, sgd now"):
        plant_models.train(leaves / "photos", out=run.folder, **TINY, optimizer="sgd")
    shutil.copytree(leaves / "photos", tmp_path / "photos")
    picture(0).save(tmp_path / "photos/rust/new.jpg")
    with pytest.raises(PlantModelsError, match="other photos or labels"):
        plant_models.train(tmp_path / "photos", out=run.folder, **TINY)
    with pytest.raises(PlantModelsError, match="not a run"):
        plant_models.train(leaves / "photos", out=tmp_path, overwrite=True, **TINY)
    assert run.model_file.stat().st_mtime_ns == written


def test_a_folder_is_named_for_the_settings_that_changed():
    assert default_folder("plantxvit", "apple", {"optimizer": "adam", "patch_size": 5}).name == "plantxvit-apple"
    assert (
        default_folder("plantxvit", "apple", {"optimizer": "sgd", "patch_size": 3}).name
        == "plantxvit-apple_optimizer-sgd_patch-size-3"
    )


def test_only_the_sample_goes_on_without_imagenet_weights(leaves, tmp_path, monkeypatch, messages):
    def offline():
        raise OSError("no network")

    monkeypatch.setenv("PLANT_MODELS_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("huggingface_hub.get_session", offline)
    options = {"image_size": 20, "epochs": 1, "figures": False}
    with pytest.raises(WeightsUnavailable, match="--weights FILE.*--weights random"):
        plant_models.train(leaves / "photos", out=tmp_path / "real", **options)
    run = plant_models.train("sample", out=tmp_path / "sample", **options)
    assert run.settings.weights == "random" and "random weights" in messages.text and "random weights" in run.notes[0]
    assert set(run.metrics["data"]) == {"sample"}


def test_a_failure_while_drawing_keeps_the_results_and_names_stay_text(leaves, tmp_path, monkeypatch):
    names = {"rust": "=<b>$x^$", "scab": "_label"}
    for old, new in names.items():
        shutil.copytree(leaves / "photos" / old, tmp_path / "data" / new)
    with monkeypatch.context() as patch:
        patch.setattr(embeddings, "FEWEST_PHOTOS", None)
        with pytest.raises(TypeError):
            plant_models.train(tmp_path / "data", "gcn", tmp_path / "run", image_size=32, epochs=1)
    run = Run.open(tmp_path / "run")
    shutil.rmtree(tmp_path / "data")
    assert plant_models.evaluate(run).equals(run.metrics.loc[["test"]])
    page = (run.folder / "report.html").read_text()
    assert "=&lt;b&gt;$x^$" in page and "<b>" not in page
    assert ",'=<b>$x^$," in (run.folder / "split.csv").read_text()


def test_evaluate_repeats_the_test_scores(run, tmp_path):
    scores = plant_models.evaluate(run, out=tmp_path, figures=False).select_dtypes("number")
    pd.testing.assert_frame_equal(scores, run.metrics.loc[["test"], scores.columns], atol=1e-4, check_dtype=False)


def test_evaluate_matches_classes_by_name_and_leaves_out_what_was_learned(run, leaves, tmp_path):
    for old, new in {"scab": "Scab", "rust": "RUST", "healthy": "mildew"}.items():
        shutil.copytree(leaves / "photos" / old, tmp_path / "other" / new)
    for file in (tmp_path / "other/RUST").iterdir():
        Image.open(file).transpose(Image.Transpose.FLIP_LEFT_RIGHT).save(file, quality=90)
    plant_models.evaluate(run, tmp_path / "other", tmp_path / "out")
    scored = pd.read_csv(tmp_path / "out/predictions.csv")
    held_out = run.table("predictions").query("split == 'test' and label in ('rust', 'scab')")
    assert sorted(scored["path"].str.lower()) == sorted(held_out["path"])
    np.testing.assert_allclose(
        *(probabilities(table.query("label == 'scab'")) for table in (scored, held_out)), atol=1e-5
    )
    assert len(pd.read_csv(tmp_path / "out/seen_in_training.csv")) == 24 - len(held_out)
    assert "mildew" in (tmp_path / "out/report.html").read_text()
    with pytest.raises(PlantModelsError, match="not an evaluation"):
        plant_models.evaluate(run, out=run.folder)


@pytest.mark.parametrize("fixture", ["run", "cbam_run", "graph_run"])
def test_predict_and_the_export_replay_the_runs_preparation(request, fixture, leaves, tmp_path):
    run = request.getfixturevalue(fixture)
    made = request.getfixturevalue("exported") if fixture == "run" else plant_models.export(run, out=tmp_path)
    assert made.agreement == 1
    for model in (run.folder, made.path):
        table = plant_models.predict(model, leaves / "photos")
        np.testing.assert_allclose(probabilities(table), probabilities(run.table("predictions")), atol=1e-4)


def test_the_saved_model_runs_with_tensorflow_alone(run, exported, leaves, tmp_path):
    file = leaves / "photos/rust/leaf_00002.jpg"
    np.save(tmp_path / "prepared.npy", resize(read_photo(file), 40)[None])
    script = """
import json, sys
sys.modules.update(plant_models=None, keras=None, PIL=None)
import numpy as np, tensorflow as tf
model = tf.saved_model.load(sys.argv[1])
photo = model.signatures["photo"](image=tf.io.decode_jpeg(tf.io.read_file(sys.argv[2]), dct_method="INTEGER_ACCURATE"))
prepared = model.signatures["prepared"](image=np.load(sys.argv[3]))
classes = [name.decode() for name in model.signatures["classes"]()["classes"].numpy()]
print(json.dumps([classes, photo["probabilities"].numpy().tolist(), prepared["probabilities"].numpy().tolist()]))
"""
    output = subprocess.check_output([sys.executable, "-c", script, exported.path, file, tmp_path / "prepared.npy"])
    classes, from_photo, from_prepared = json.loads(output)
    expected = probabilities(plant_models.predict(run, file))
    assert classes == run.classes
    np.testing.assert_allclose(from_prepared, expected, atol=1e-4)
    np.testing.assert_allclose(from_photo, expected, atol=5e-3)


def test_an_export_that_disagrees_is_not_kept(run, tmp_path, monkeypatch):
    load = saved_model.load
    monkeypatch.setattr(saved_model, "load", lambda folder: partial(lambda run, batch: 1 - run(batch), load(folder)))
    with pytest.raises(PlantModelsError, match="only 0.0%"):
        plant_models.export(run, out=tmp_path / "model")
    assert not list(tmp_path.iterdir())


def test_other_files_are_never_replaced(run, exported, leaves, tmp_path):
    shutil.copytree(exported.path, tmp_path, dirs_exist_ok=True)
    (tmp_path / "labels.csv").write_text("image,label\n")
    with pytest.raises(PlantModelsError, match="earlier predictions"):
        plant_models.predict(run, leaves / "photos", tmp_path / "labels.csv")
    with pytest.raises(PlantModelsError, match="not an earlier export"):
        plant_models.export(run, out=tmp_path)
    assert (tmp_path / "labels.csv").read_text() == "image,label\n"


@pytest.mark.parametrize(
    ("file", "text", "message"),
    [
        ("config.json", '{"format_version": 99}', "Upgrade"),
        ("config.json", "{", "damaged"),
        ("model.keras", "x", "cannot be loaded"),
    ],
)
def test_a_newer_or_damaged_run_gets_a_message(run, leaves, tmp_path, file, text, message):
    shutil.copytree(run.folder, tmp_path, dirs_exist_ok=True)
    (tmp_path / file).write_text(text)
    with pytest.raises(PlantModelsError, match=f"{file}.*{message}"):
        plant_models.predict(tmp_path, leaves / "photos")


def test_the_command_answers_good_photos_and_fails_for_bad_ones_without_noise(run, leaves, tmp_path):
    (tmp_path / "bad.jpg").write_bytes(b"")
    done = command("predict", run.folder, tmp_path / "bad.jpg", leaves / "photos/rust", "--csv", tmp_path / "out.csv")
    assert done.returncode == 1
    assert (
        done.stderr
        == f"Error: 1 photos could not be read:\n  {tmp_path / 'bad.jpg'}: the file is empty; copy it again\n"
    )
    table = pd.read_csv(tmp_path / "out.csv")
    assert list(table)[:5] == ["path", "label", "confidence", "status", "error"]
    assert list(table["status"]) == ["error"] + ["ok"] * 12


def test_a_stored_run_of_format_1_still_opens_and_answers_alike():
    stored = Run.open(REPOSITORY / "tests/reference/run-format-1")
    table = plant_models.predict(stored, "sample")
    # Not photo by photo: another JPEG library may move a superpixel's border.
    assert (table["label"] == stored.table("predictions")["predicted"]).mean() > 0.9
    assert stored.metrics.loc["test", "n"] == 40


def test_the_documented_lines_use_the_export(run, exported, leaves, tmp_path, monkeypatch, capsys):
    (code,) = re.findall(r"```python\n(.*?)```", (REPOSITORY / "docs/export.md").read_text(), re.DOTALL)
    monkeypatch.chdir(tmp_path)
    shutil.copytree(exported.path, "leaf_model")
    shutil.copy(leaves / "photos/rust/leaf_00002.jpg", "leaf.jpg")
    exec(code, {})
    confidence = float(capsys.readouterr().out.split()[1])
    assert confidence == pytest.approx(plant_models.predict(run, "leaf.jpg")["confidence"][0], abs=0.01)


def test_missing_data_is_an_error_without_a_traceback(tmp_path):
    done = command("train", tmp_path / "nowhere")
    assert done.returncode == 1 and done.stderr.startswith(f"Error: {tmp_path / 'nowhere'} does not exist")


def test_help_loads_no_heavy_library():
    script = "import sys, plant_models.cli; print({'tensorflow', 'keras', 'pandas', 'numpy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"
    assert "--patch-size" in command("train", "--help").stdout
