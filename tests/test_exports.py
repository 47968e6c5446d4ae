import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from conftest import REPOSITORY, command, probabilities

import plant_models
from plant_models import PlantModelsError
from plant_models.class_roles import healthy_classes
from plant_models.data.photos import read_photo
from plant_models.data.preprocessing import resize
from plant_models.deploy import litert
from plant_models.deploy.model_card import _called_healthy

NAMES = {"savedmodel": "leaf_model", "litert": "leaf.tflite", "onnx": "leaf.onnx"}


@pytest.fixture(scope="module")
def export_of(request, tmp_path_factory):
    made = {}

    def export(fixture, format):
        if (fixture, format) not in made:
            out = tmp_path_factory.mktemp("export") / NAMES[format]
            made[fixture, format] = plant_models.export(request.getfixturevalue(fixture), format, out)
        return made[fixture, format]

    return export


@pytest.fixture(scope="module")
def exported(export_of):
    return export_of("run", "savedmodel")


@pytest.mark.parametrize("fixture", ["run", "cbam_run", "graph_run"])
def test_predict_and_the_export_replay_the_runs_preparation(request, export_of, fixture, leaves):
    run, made = request.getfixturevalue(fixture), export_of(fixture, "savedmodel")
    assert made.agreement == 1
    for model in (run.folder, made.path):
        table = plant_models.predict(model, leaves / "photos")
        np.testing.assert_allclose(probabilities(table), probabilities(run.table("predictions")), atol=1e-4)
        assert list(table["status"]) == list(run.table("confidence")["status"])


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


@pytest.mark.parametrize(("output", "message"), [("probabilities", "only 0.0%"), ("unsure", "status for 0.0%")])
def test_an_export_that_disagrees_is_not_kept(run, tmp_path, monkeypatch, output, message):
    def load_wrongly(file, load=litert.load):
        answer = load(file)
        return lambda batch: (given := answer(batch)) | {output: 1 - given[output]}

    monkeypatch.setattr(litert, "load", load_wrongly)
    with pytest.raises(PlantModelsError, match=message):
        plant_models.export(run, "litert", tmp_path / "model.tflite")
    assert not list(tmp_path.iterdir())


def test_other_files_are_never_replaced(run, exported, leaves, tmp_path):
    shutil.copytree(exported.path, tmp_path, dirs_exist_ok=True)
    (tmp_path / "labels.csv").write_text("image,label\n")
    with pytest.raises(PlantModelsError, match="labels.csv is your own file"):
        plant_models.predict(run, leaves / "photos", tmp_path / "labels.csv")
    with pytest.raises(PlantModelsError, match="not an earlier export"):
        plant_models.export(run, out=tmp_path)
    (tmp_path / "theirs.onnx").write_text("x")
    with pytest.raises(PlantModelsError, match="not an earlier export"):
        plant_models.export(run, "onnx", tmp_path / "theirs.onnx")
    assert (tmp_path / "labels.csv").read_text() == "image,label\n"


@pytest.mark.parametrize("format", ["litert", "onnx"])
def test_a_single_file_answers_as_the_run_does_without_tensorflow(lite_run, export_of, format, tmp_path):
    made = export_of("lite_run", format)
    shutil.copy(made.path, tmp_path)
    without = ("tensorflow", "keras", "jax", "sklearn", "matplotlib")
    done = command("predict", tmp_path / made.path.name, "sample", "--csv", tmp_path / "out.csv", without=without)
    assert (done.returncode, done.stderr) == (0, "")
    table = pd.read_csv(tmp_path / "out.csv")
    np.testing.assert_allclose(probabilities(table), probabilities(lite_run.table("predictions")), atol=1e-3)
    assert (table["status"] == lite_run.table("confidence")["status"]).mean() > 0.98

    (tmp_path / made.path.name).write_bytes(made.path.read_bytes()[:5000])
    with pytest.raises(PlantModelsError, match="damaged"):
        plant_models.predict(tmp_path / made.path.name, "sample")


def test_quantising_makes_the_file_small(lite_run, tmp_path):
    made = plant_models.export(lite_run, "litert", tmp_path / "small", quantise=True)
    assert made.path.name == "small.tflite" and made.megabytes < 1.5 and 0 < made.largest_difference < 0.1


@pytest.mark.parametrize(
    ("fixture", "format"),
    [
        ("run", "savedmodel"),
        ("cbam_run", "savedmodel"),
        *((f, k) for f in ("lite_run", "cbam_run") for k in ("litert", "onnx")),
    ],
)
def test_the_documented_lines_use_each_export(request, export_of, fixture, format, leaves, monkeypatch, capsys):
    prepare, *uses = re.findall(r"```python\n(.*?)```", (REPOSITORY / "docs/export.md").read_text(), re.DOTALL)
    uses = [code for code in uses if f'"{NAMES[format]}"' in code and (fixture == "run" or '["photo"]' not in code)]
    monkeypatch.chdir(export_of(fixture, format).path.parent)
    shutil.copy(leaves / "photos/rust/leaf_00002.jpg", "leaf.jpg")
    expected = plant_models.predict(request.getfixturevalue(fixture), "leaf.jpg").iloc[0]
    assert uses
    for code in uses:
        exec(prepare + code, {})
        label, confidence, unsure = capsys.readouterr().out.split()
        assert (label, unsure) == (expected["label"], str(expected["status"] == "unsure"))
        assert float(confidence) == pytest.approx(expected["confidence"], abs=0.01)


def test_every_export_carries_its_card(lite_run, exported, export_of):
    import onnx

    file = export_of("lite_run", "onnx").path
    card = Path(f"{file}.card.md").read_text()
    assert onnx.load(file).doc_string == card
    assert json.loads(litert.read_record(export_of("lite_run", "litert").path))["model_card"] == card
    missed = lite_run.table("predictions").query("split == 'test' and label != 'healthy'")["predicted"] == "healthy"
    assert f"called healthy: {missed.sum()} of {len(missed)}," in card and "drawn by code" in card
    assert "## Licences" in (exported.path / "model_card.md").read_text()


def test_only_healthy_classes_count_as_healthy():
    tested = pd.DataFrame({"label": ["Corn_Healthy", "unhealthy", "non-healthy"], "predicted": "Corn_Healthy"})
    tested["group"] = list("abc")
    healthy = healthy_classes(list(tested["label"]))
    assert _called_healthy(tested, healthy)["of"] == 2 and _called_healthy(tested[1:], healthy) is None


@pytest.mark.parametrize(
    ("options", "message"),
    [({"format": "onnx"}, "graph model"), ({"quantise": True}, "litert"), ({"format": "x"}, "no format")],
)
def test_an_export_that_cannot_be_made_is_refused(graph_run, options, message):
    with pytest.raises(PlantModelsError, match=message):
        plant_models.export(graph_run, **options)


def test_a_missing_runtime_names_its_extra(export_of):
    done = command("predict", export_of("lite_run", "litert").path, "sample", without=["ai_edge_litert"])
    assert done.returncode == 1 and done.stderr.startswith("Error:") and '".[litert]"' in done.stderr


def test_a_saved_model_that_writes_files_is_not_loaded(exported, leaves, tmp_path):
    import tensorflow as tf

    @tf.function(input_signature=[tf.TensorSpec(None, tf.uint8)], autograph=False)
    def prepared(image):
        tf.io.write_file(str(tmp_path / "written"), "x")
        return {"probabilities": tf.ones((4, 4))}

    tf.saved_model.save(tf.Module(), str(tmp_path / "model"), {"prepared": prepared})
    shutil.copy(exported.path / "plant_models.json", tmp_path / "model")
    with pytest.raises(PlantModelsError, match="WriteFile"):
        plant_models.predict(tmp_path / "model", leaves / "photos/rust")
    assert not (tmp_path / "written").exists()


def test_a_saved_model_of_release_0_1_still_answers():
    stored = REPOSITORY / "tests/reference"
    table = plant_models.predict(stored / "export-format-1", "sample")
    expected = plant_models.predict(stored / "run-format-1", "sample")
    np.testing.assert_allclose(probabilities(table), probabilities(expected), atol=1e-4)
    assert set(table["status"]) == {"ok"}
