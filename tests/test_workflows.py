import io
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from conftest import FROZEN, REPOSITORY, command, picture, probabilities
from PIL import Image
from sklearn.metrics import accuracy_score

import plant_models
from plant_models import PlantModelsError, Run
from plant_models.architectures.networks import architecture_of
from plant_models.cli import run_command
from plant_models.data.corruptions import CORRUPTIONS
from plant_models.data.photos import read_photo
from plant_models.errors import WeightsUnavailable
from plant_models.reporting import embeddings
from plant_models.workflows.run_folder import default_folder


def test_the_run_folder_keeps_its_contract(run, leaves):
    plant_models.train(leaves / "photos", out=run.folder, **FROZEN)  # draws the report, which the fixture lacks

    def header(name):
        return (run.folder / f"{name}.csv").read_text().partition("\n")[0]

    assert header("split") == "path,label,group,split"
    assert header("metrics").startswith("split,n,loss,accuracy,precision,recall,f1,auc,kappa,precision_weighted")
    assert header("predictions") == "path,split,label,predicted,p_healthy,p_multiple_diseases,p_rust,p_scab"
    assert "seconds" in header("history")
    assert {file.stem for file in run.folder.glob("figures/*")} == {
        "curves",
        "confusion_matrix",
        "roc",
        "reliability",
        "coverage",
        "tsne",
        "umap",
    }
    assert len(list(run.folder.glob("heatmaps/class_*.png"))) == 4
    for split, rows in run.table("predictions").groupby("split"):
        assert run.metrics.loc[split, "accuracy"] == pytest.approx(accuracy_score(rows["label"], rows["predicted"]))
    page = (run.folder / "report.html").read_text()
    assert page.count('alt="Its heatmap"') >= 4
    sources = re.findall(r'(?:src|href)="(.{5})', page)
    assert len(sources) >= 9 and set(sources) == {"data:"}
    assert Run.open(run.folder) == run


def test_a_finished_run_is_kept(run, leaves, tmp_path):
    written = run.model_file.stat().st_mtime_ns
    assert plant_models.train(leaves / "photos", out=run.folder, **FROZEN) == run
    with pytest.raises(PlantModelsError, match="optimizer: adam there, sgd now"):
        plant_models.train(leaves / "photos", out=run.folder, **FROZEN, optimizer="sgd")
    shutil.copytree(leaves / "photos", tmp_path / "photos")
    picture(0).save(tmp_path / "photos/rust/new.jpg")
    with pytest.raises(PlantModelsError, match="other photos or labels"):
        plant_models.train(tmp_path / "photos", out=run.folder, **FROZEN)
    with pytest.raises(PlantModelsError, match="not a run"):
        plant_models.train(leaves / "photos", out=tmp_path, overwrite=True, **FROZEN)
    assert run.model_file.stat().st_mtime_ns == written


def test_a_folder_is_named_for_the_settings_that_changed():
    model = architecture_of("plantxvit")
    assert default_folder(model, "apple", {"optimizer": "adam", "patch_size": 5}).name == "plantxvit-apple"
    assert (
        default_folder(model, "apple", {"optimizer": "sgd", "patch_size": 3}).name
        == "plantxvit-apple_optimizer-sgd_patch-size-3"
    )


def test_only_the_sample_goes_on_without_imagenet_weights(leaves, tmp_path, monkeypatch, messages):
    monkeypatch.setenv("PLANT_MODELS_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    options = {"image_size": 20, "blocks": 1, "epochs": 1, "figures": False}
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
    assert "=&lt;b&gt;$x^$" in page and "=<b>" not in page
    assert ",'=<b>$x^$," in (run.folder / "split.csv").read_text()


def test_evaluate_repeats_the_test_scores(run, tmp_path):
    scores = plant_models.evaluate(run, out=tmp_path, figures=False).select_dtypes("number")
    pd.testing.assert_frame_equal(scores, run.metrics.loc[["test"], scores.columns], atol=1e-4, check_dtype=False)
    robustness = pd.read_csv(tmp_path / "robustness.csv").set_index("change")
    assert dict(robustness.index.value_counts()) == {"none": 1, "blur": 3, "dim light": 3, "colour cast": 3, "JPEG": 3}
    assert robustness.loc["none", "accuracy"] == pytest.approx(scores.loc["test", "accuracy"])


@pytest.mark.parametrize("name", CORRUPTIONS)
def test_each_corruption_grows_from_mild_to_severe(leaves, name):
    photo, change = read_photo(leaves / "photos/rust/leaf_00002.jpg"), CORRUPTIONS[name]
    errors = [np.abs(np.asarray(change.apply(photo, amount), float) - photo).mean() for amount in change.amounts]
    assert 0 < errors[0] < errors[1] < errors[2]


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
    assert re.search('mildew.*id="robustness"', (tmp_path / "out/report.html").read_text(), re.DOTALL)
    with pytest.raises(PlantModelsError, match="not an evaluation"):
        plant_models.evaluate(run, out=run.folder)


@pytest.mark.parametrize(
    ("file", "text", "message"),
    [
        ("config.json", '{"format_version": 99}', "Upgrade"),
        ("config.json", "{", "damaged"),
        ("model.keras", "x", "cannot be loaded"),
        ("calibration.npz", "x", "damaged"),
    ],
)
def test_a_newer_or_damaged_run_gets_a_message(run, leaves, tmp_path, file, text, message):
    shutil.copytree(run.folder, tmp_path, dirs_exist_ok=True)
    (tmp_path / file).write_text(text)
    with pytest.raises(PlantModelsError, match=f"{file}.*{message}"):
        plant_models.predict(tmp_path, leaves / "photos")


def test_a_run_cannot_bring_code(run, leaves, tmp_path):
    import keras

    shutil.copytree(run.folder, tmp_path, dirs_exist_ok=True)
    np.savez(tmp_path / "calibration.npz", temperature=np.array([print], object))
    with pytest.raises(PlantModelsError, match="calibration.npz is damaged"):
        plant_models.predict(tmp_path, leaves / "photos")
    keras.Sequential([keras.Input((40, 40, 3)), keras.layers.Lambda(lambda x: x)]).save(tmp_path / "model.keras")
    with pytest.raises(PlantModelsError, match="model.keras cannot be loaded.*Lambda"):
        plant_models.predict(tmp_path, leaves / "photos")


def test_a_full_disk_or_memory_says_what_to_do(monkeypatch):
    import tensorflow as tf

    def fill_the_disk():
        Path("/dev/full").write_text("x")

    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO()))
    for failure, remedy in (
        (fill_the_disk, "Free some space"),
        (lambda: np.ones(2**55), "--batch-size"),
        (lambda: tf.ones([2**25, 2**25]), "--batch-size"),
    ):
        with pytest.raises(SystemExit, match=remedy):
            run_command(failure)


def test_two_runs_fill_one_cache_at_once(leaves, tmp_path, monkeypatch):
    monkeypatch.setenv("PLANT_MODELS_CACHE", str(tmp_path / "cache"))
    with ThreadPoolExecutor(2) as pool:
        done = list(pool.map(lambda name: command("audit", leaves / "photos", "--out", tmp_path / name), "ab"))
    assert [each.returncode for each in done] == [0, 0]
    assert len(list(tmp_path.glob("cache/prepared/*/*/*"))) == 48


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
    assert list(table["status"] == "error") == [True] + [False] * 12


def test_a_stored_run_of_format_1_still_opens_and_answers_alike(tmp_path):
    stored = Run.open(REPOSITORY / "tests/reference/run-format-1")
    table = plant_models.predict(stored, "sample")
    # Not photo by photo: another JPEG library may move a superpixel's border.
    assert (table["label"] == stored.table("predictions")["predicted"]).mean() > 0.9
    assert stored.metrics.loc["test", "n"] == 40 and set(table["status"]) == {"ok"}
    assert plant_models.export(stored, out=tmp_path / "export").agreement >= 0.98
    assert "not calibrated" in (tmp_path / "export/model_card.md").read_text()
    plant_models.evaluate(stored, out=tmp_path / "scores", figures=False, robustness=False)
    assert pd.read_csv(tmp_path / "scores/calibration.csv")["temperature"][0] == 1


def test_missing_data_is_an_error_without_a_traceback(tmp_path):
    done = command("train", tmp_path / "nowhere")
    assert done.returncode == 1 and done.stderr.startswith(f"Error: {tmp_path / 'nowhere'} does not exist")


def test_help_loads_no_heavy_library():
    script = "import sys, plant_models.cli; print({'tensorflow', 'keras', 'pandas', 'numpy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"
    assert "--patch-size" in command("train", "--help").stdout
