"""Several diseases on a leaf, and grades of severity."""

import shutil

import keras
import numpy as np
import pandas as pd
import pytest
from conftest import TINY, probabilities
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, softmax
from scipy.stats import wasserstein_distance

import plant_models
from plant_models import PlantModelsError
from plant_models.data.sources import read_source
from plant_models.data.splits import SHARES, stratified_group_split
from plant_models.data.views import whole_view
from plant_models.tasks import Grade, task_for

TASK = task_for("multi-label", ["healthy", "rust", "rust+scab"])
SMALL = TINY | {"image_size": 20, "blocks": 1, "epochs": 1, "figures": False}


@pytest.fixture(scope="module")
def marked(leaves, tmp_path_factory):
    """A table with a column of 0 and 1 for each disease and none for healthy, and a column of grades."""
    shutil.copytree(leaves / "photos", folder := tmp_path_factory.mktemp("marked") / "photos")
    table = read_source(folder).table
    marks = {name: table["label"].isin([name, "multiple_diseases"]).astype(int) for name in ("rust", "scab")}
    grade = table["label"].map({"healthy": "none", "rust": "mild", "scab": "mild", "multiple_diseases": "high"})
    table[["path"]].assign(**marks, severity=grade).to_csv(folder / "sheet.csv", index=False)
    return folder / "sheet.csv"


def test_diseases_are_independent_and_healthy_is_having_none():
    logits = np.random.default_rng(0).normal(0, 2, (50, 3))
    p, each = TASK.probabilities(logits), expit(logits[:, 1:])
    np.testing.assert_allclose(p, np.c_[(1 - each).prod(axis=1), each])
    names = {(0, 0): "healthy", (1, 0): "rust", (0, 1): "scab", (1, 1): "rust+scab"}
    assert list(TASK.decode(p)) == [names[tuple(row)] for row in (each >= 0.5).tolist()]
    np.testing.assert_allclose(TASK.confidence(p), np.maximum(each, 1 - each).prod(axis=1))
    in_graph = TASK.probabilities(keras.ops.cast(logits, "float32"), keras.ops)
    np.testing.assert_allclose(TASK.confidence(in_graph, keras.ops), TASK.confidence(p), atol=1e-5)


def test_without_a_healthy_class_the_likeliest_disease_is_named():
    assert task_for("multi-label", ["rust", "scab"]).decode(np.array([0.1, 0.3])) == "scab"


def test_a_threshold_follows_the_held_out_photos():
    labels = np.repeat(["healthy", "rust", "scab"], 100)
    p = np.repeat([[0.5, 0.1, 0.65], [0.5, 0.3, 0.65], [0.1, 0.1, 0.9]], 100, axis=0)
    assert list(TASK.fitted(labels, p).decode(p)) == list(labels) != list(TASK.decode(p))


def test_a_healthy_leaf_with_a_disease_is_refused():
    with pytest.raises(PlantModelsError, match=r"'healthy\+rust', but a healthy leaf"):
        task_for("multi-label", ["healthy+rust", "scab"])


@given(st.lists(st.sets(st.sampled_from("abcd"), min_size=1), min_size=5, max_size=40), st.integers(0, 9))
def test_rare_combinations_leave_each_disease_in_each_part(combinations, seed):
    labels = pd.Series(["+".join(sorted(each)) for each in combinations] + list("abcd") * 12)
    task = task_for("multi-label", labels)
    split = stratified_group_split(list(task.strata(labels)), list(map(str, labels.index)), SHARES, seed)
    assert pd.DataFrame(task.presence(labels)).groupby(pd.Series(split)).any().all(axis=None)


@pytest.mark.parametrize(
    "order",
    [["0", "2", "10"], ["Healthy", "very low", "low", "high", "very high"], ["<5%", "5-25%", ">25%"], ["1,5", "2"]],
)
def test_grades_are_put_in_order(order):
    assert task_for("grade", sorted(order)).classes == order


def test_grades_in_other_words_must_be_listed():
    with pytest.raises(PlantModelsError, match="--grades"):
        task_for("grade", ["leve", "grave"])
    assert task_for("grade", ["grave", "leve"], grades="Leve, grave").classes == ["leve", "grave"]


def test_a_far_grade_costs_more_than_a_near_one():
    loss = Grade(list("012")).objective(keras, 0).loss
    near, far = (float(loss(np.float32([[1, 0, 0]]), np.float32([logits]))[0]) for logits in ([0, 9, 0], [0, 0, 9]))
    moved = [wasserstein_distance([0], range(3), v_weights=softmax(logits)) for logits in ([0, 9, 0], [0, 0, 9])]
    assert far - near == pytest.approx(moved[1] - moved[0], abs=0.01)


def test_a_view_for_grades_keeps_the_diseased_share_at_any_distance():
    photo = np.full((200, 200, 3), 255, np.uint8)
    photo[20:180, 20:180], photo[20:60, 20:180] = (0, 160, 0), (160, 0, 0)
    views = np.stack([whole_view(photo, np.random.default_rng(seed)) for seed in range(8)]).astype(int)
    lesion, green = ((sign * (views[..., 0] - views[..., 1]) > 45).sum(axis=(1, 2)) for sign in (1, -1))
    np.testing.assert_allclose(lesion / (lesion + green), 0.25, atol=0.02)
    assert green.max() > 1.5 * green.min()


def test_a_multi_label_run_works_in_each_command(marked, tmp_path):
    options = SMALL | {"label_column": "rust,scab", "task": "multi-label", "figures": True}
    run = plant_models.train(marked, "plantxvit", tmp_path / "run", **options)
    assert run.classes == ["healthy", "rust", "scab"] and set(run.photos["label"]) == {*run.classes, "rust+scab"}
    by_class = run.table("per_class").query("split == 'test'")
    assert (
        list(by_class["threshold"][1:]) == run.task.thresholds[1:]
        and "mean F1" in (tmp_path / "run/report.html").read_text()
    )
    tested = plant_models.evaluate(run, marked, label_column="rust,scab", figures=False, robustness=False)
    assert tested.loc["test", "photo_f1"] == pytest.approx(run.metrics.loc["test", "photo_f1"])

    # With thresholds that every photo reaches, the label cannot come from an argmax.
    run.task_record["thresholds"] = [0.5, 0.01, 0.01]
    photo = marked.parent / run.photos["path"][0]
    made = plant_models.export(run, "onnx", tmp_path / "model.onnx")
    answers = [plant_models.predict(each, photo) for each in (run, made.path)]
    assert [each["label"][0] for each in answers] == ["rust+scab"] * 2
    np.testing.assert_allclose(*map(probabilities, answers), atol=1e-4)
    heatmaps = plant_models.explain(run, photo, tmp_path / "maps", "gradcam")
    assert list(heatmaps["explained"]) == ["rust", "scab"] and heatmaps["file"].nunique() == 2


def test_a_sweep_takes_grades(marked, tmp_path):
    options = {"image_size": 32, "segments": 6, "epochs": 1, "min_steps": 1, "width": 8, "seeds": 1}
    done = plant_models.sweep(marked, tmp_path, "gcn", label_column="severity", task="grade", **options)
    run = done.run(done.results["run"][0])
    assert run.classes == ["none", "mild", "high"]
    assert done.summary["quadratic_kappa"][0] == pytest.approx(run.metrics.loc["test", "quadratic_kappa"])
