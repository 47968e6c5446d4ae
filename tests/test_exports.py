import json
import re
import shutil
import subprocess
import sys
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter
from conftest import REPOSITORY, command, picture, probabilities
from flatbuffers.number_types import Int8Flags, Uint32Flags
from flatbuffers.table import Table
from PIL import ExifTags, Image

import plant_models
from plant_models import PlantModelsError
from plant_models.class_roles import healthy_classes
from plant_models.data.photos import read_photo
from plant_models.data.preprocessing import prepare, resize
from plant_models.deploy import litert
from plant_models.deploy.litert_graph import Graph
from plant_models.deploy.model_card import _called_healthy, export_record
from plant_models.deploy.saved_model import labels_of
from plant_models.inputs import Preprocessing
from plant_models.tasks import MultiLabel, SingleLabel
from plant_models.workflows.export import _compared, _Reference

NAMES = {
    "savedmodel": "leaf_model",
    "litert": "leaf.tflite",
    "onnx": "leaf.onnx",
    "litert-classifier": "classifier.tflite",
}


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


@pytest.mark.parametrize("fixture", ["run", "cbam_run"])
def test_a_saved_model_takes_plain_photos_and_their_files(request, export_of, fixture, leaves, tmp_path):
    upright = read_photo(leaves / "photos/rust/leaf_00002.jpg")
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    upright.resize((1000, 700)).rotate(90, expand=True).save(tmp_path / "portrait.jpg", exif=exif)
    upright.save(tmp_path / "upright.png")
    files = [tmp_path / "portrait.jpg", tmp_path / "upright.png", leaves / "photos/scab/leaf_00003.jpg"]
    run = request.getfixturevalue(fixture)
    expected = plant_models.predict(run, files)

    model = tf.saved_model.load(export_of(fixture, "savedmodel").path)
    answers = model.signatures["encoded"](image_bytes=tf.constant([file.read_bytes() for file in files]))
    np.testing.assert_allclose(answers["probabilities"], probabilities(expected), atol=2e-3)
    assert list(answers["label"].numpy().astype(str)) == list(expected["label"])
    plain = model.signatures["photo"](image=np.asarray(upright))
    np.testing.assert_allclose(plain["probabilities"][0], answers["probabilities"][1], atol=1e-5)
    # What a client of 0.3.0 sends to the default signature is not equalised again.
    default = model.signatures["serving_default"](image=prepare(upright, run.preprocessing)["image"][None])
    np.testing.assert_allclose(default["probabilities"][0], probabilities(expected)[1], atol=1e-4)
    with pytest.raises(tf.errors.InvalidArgumentError, match="format"):
        model.signatures["encoded"](image_bytes=tf.constant([b"<html>"]))


@pytest.mark.parametrize(
    ("task", "labels"),
    [
        (SingleLabel(["Scab", "healthy", "+rust"]), ["Scab", "+rust", "+rust"]),
        (MultiLabel(["Scab", "healthy", "rust"], ["healthy"], [0.5, 0.5, 0.3]), ["rust+Scab", "rust", "healthy"]),
    ],
)
def test_a_saved_models_label_follows_its_task(task, labels):
    shares = np.float32([[0.6, 0.2, 0.4], [0.2, 0.1, 0.9], [0.2, 0.1, 0.25]])
    assert list(labels_of(task, tf.constant(shares)).numpy().astype(str)) == list(task.decode(shares)) == labels


def outputs_by_place(file, pixels):
    if file.suffix == ".onnx":
        return onnxruntime.InferenceSession(file).run(None, {"prepared": pixels})
    interpreter = Interpreter(str(file))
    interpreter.allocate_tensors()
    interpreter.set_tensor(interpreter.get_input_details()[0]["index"], pixels)
    interpreter.invoke()
    return [interpreter.get_tensor(output["index"]) for output in interpreter.get_output_details()]


@pytest.mark.parametrize("format", ["litert", "onnx"])
def test_outputs_are_where_the_card_says_and_where_apps_of_0_3_read_them(lite_run, export_of, format_1, format):
    file, pixels = export_of("lite_run", format).path, resize(picture(0), 48)[None]
    outputs, named = outputs_by_place(file, pixels), plant_models.Predictor.open(file).answer({"image": pixels})
    listed = re.findall(r"Output \d, `(\w+)`", Path(f"{file}.card.md").read_text())
    assert listed[0] == "probabilities" and outputs[0].shape == (1, len(lite_run.classes))
    for name, output in zip(listed, outputs, strict=True):
        np.testing.assert_array_equal(output, named[name])

    stored = format_1 / f"lite{file.suffix}"
    size = plant_models.Predictor.open(stored).preprocessing.size
    _, *earlier = outputs_by_place(stored, resize(picture(0), size)[None])
    assert [(each.ndim, each.dtype) for each in earlier] == [(each.ndim, each.dtype) for each in outputs[1:3]]
    np.testing.assert_array_equal(outputs[1], outputs[0])


def test_the_classifier_form_takes_a_plain_photo_and_gives_only_labelled_scores(cbam_run, export_of, leaves, tmp_path):
    file = export_of("cbam_run", "litert-classifier").path
    Image.new("RGB", (64, 64), (3, 4, 2)).save(tmp_path / "dark.png")
    photos = [leaves / "photos/rust/leaf_00002.jpg", tmp_path / "dark.png"]
    expected = plant_models.predict(cbam_run, photos)
    with zipfile.ZipFile(file) as packed:
        labels, doubts = (np.array(packed.read(name).decode().splitlines()) for name in ("labels.txt", "doubts.txt"))
    assert list(labels) == cbam_run.classes and expected["reason"].any()
    for photo, shares, reason in zip(photos, probabilities(expected), expected["reason"], strict=True):
        (scores,), (doubted,) = outputs_by_place(file, resize(read_photo(photo), 32)[None])
        np.testing.assert_allclose(scores, shares, atol=2e-3)
        assert doubted.dtype == np.float32 and list(doubts[doubted == 1]) == [f"unsure: {reason}"] * bool(reason)
    assert list(plant_models.predict(file, photos)["reason"]) == list(expected["reason"])


def test_litert_metadata_names_the_input_and_the_labels(export_of):
    def follow(table, *places):
        """To a field's table, or with a place in brackets to the first of its list. Places are the schema's."""
        for place in places:
            field = table.Offset(4 + 2 * np.ravel(place).item())
            table = Table(
                content, table.Indirect(table.Vector(field) if isinstance(place, list) else table.Pos + field)
            )
        return table

    graph = Graph(export_of("lite_run", "litert").path.read_bytes())
    (entry,) = (each for each in graph.model.metadata if each.name == b"TFLITE_METADATA")
    content = bytes(graph.model.buffers[entry.buffer].data)
    main = follow(Table(content, int.from_bytes(content[:4], "little")), [3])
    image, labels = follow(main, [2], 3, 1), follow(main, [3], [6])
    assert content[4:8] == b"M001" and labels.String(labels.Pos + labels.Offset(4)) == b"labels.txt"
    assert (image.GetSlot(4, 0, Int8Flags), follow(image, 1).GetSlot(4, 0, Uint32Flags)) == (1, 48)  # RGB, and width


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


def test_quantising_gives_integers_and_falls_back_where_they_change_the_answers(run, tmp_path, monkeypatch):
    checked = []

    def load_integers_wrongly(file, load=litert.load):
        answer = load(file)
        checked.append(quantisation := json.loads(litert.read_record(file))["quantisation"])
        shift = int(quantisation == "integer")
        return lambda batch: (given := answer(batch)) | {"probabilities": np.roll(given["probabilities"], shift, 1)}

    monkeypatch.setattr(litert, "load", load_integers_wrongly)
    made = plant_models.export(run, "litert", tmp_path / "small", quantise=True)
    assert checked == ["integer", "weights"] and (made.path.name, made.quantisation) == ("small.tflite", "weights")
    assert made.megabytes < run.model_file.stat().st_size / 2e6 and 0 < made.largest_difference < 0.01
    assert "computes in floating point" in Path(f"{made.path}.card.md").read_text()


@pytest.mark.parametrize(
    ("fixture", "format"),
    [
        ("run", "savedmodel"),
        ("cbam_run", "savedmodel"),
        *((f, k) for f in ("lite_run", "cbam_run") for k in ("litert", "onnx")),
    ],
)
def test_the_documented_lines_use_each_export(request, export_of, fixture, format, leaves, monkeypatch, capsys):
    preparing, *uses = re.findall(r"```python\n(.*?)```", (REPOSITORY / "docs/export.md").read_text(), re.DOTALL)
    uses = [code for code in uses if f'"{NAMES[format]}"' in code]
    monkeypatch.chdir(export_of(fixture, format).path.parent)
    shutil.copy(leaves / "photos/rust/leaf_00002.jpg", "leaf.jpg")
    expected = plant_models.predict(request.getfixturevalue(fixture), "leaf.jpg").iloc[0]
    assert uses
    for code in uses:
        exec(preparing + code, {})
        label, confidence, unsure = capsys.readouterr().out.split()
        assert (label, unsure) == (expected["label"], str(expected["status"] == "unsure"))
        assert float(confidence) == pytest.approx(expected["confidence"], abs=0.01)


def test_every_export_carries_its_card(lite_run, exported, export_of):
    file = export_of("lite_run", "onnx").path
    card = Path(f"{file}.card.md").read_text()
    assert onnx.load(file).doc_string == card
    record = json.loads(litert.read_record(export_of("lite_run", "litert").path))
    assert record["model_card"] == card and "48 by 48 pixels" in card and "channels are RGB" in card
    assert [record["input"][fact] for fact in ("channels", "range", "size")] == ["RGB", [0, 255], [48, 48]]
    missed = lite_run.table("predictions").query("split == 'test' and label != 'healthy'")["predicted"] == "healthy"
    assert f"called healthy: {missed.sum()} of {len(missed)}," in card and "drawn by code" in card
    several = replace(lite_run, task_record=MultiLabel(lite_run.classes, ["healthy"], [0.5, 0.4, 0.3, 0.6]).record)
    assert "its threshold: 0.5, 0.4, 0.3, 0.6," in export_record(several, "onnx")["model_card"]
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


@pytest.mark.parametrize(("first", "may_stop", "checked"), [(0.9, True, 3), (0.8, True, 8), (0.9, False, 8)])
def test_a_check_stops_early_only_where_the_answers_are_the_same(leaves, monkeypatch, first, may_stop, checked):
    def answer(batch):
        zeros = np.zeros(len(batch["image"]), int)
        return {"probabilities": [[first, 1 - first]] * len(zeros), "unsure": zeros, "reason": zeros, "distance": zeros}

    monkeypatch.setattr("plant_models.workflows.export._ENOUGH_IF_SAME", 3)
    reference = _Reference(sorted(leaves.glob("photos/*/*"))[:8], np.tile([0.9, 0.1], (8, 1)), np.full(8, "ok"), [])
    export = plant_models.Predictor(["a", "b"], Preprocessing(8), answer)
    same_label, same_status, difference = _compared(export, reference, may_stop)
    assert same_label.sum() == same_status.sum() == checked and difference == pytest.approx(0.9 - first)
