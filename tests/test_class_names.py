"""Classes from labels and from folders."""

import pandas as pd
import pytest
from conftest import TINY, write_photos
from hypothesis import given
from hypothesis import strategies as st

import plant_models
from plant_models import PlantModelsError
from plant_models.data.class_names import class_key, classes_of
from plant_models.data.sources import read_source

DISEASES = ["Leaf spot", "rust", "scab"]


def classes(*labels, **options):
    return list(classes_of(pd.Series(labels), **options))


@given(
    picked=st.lists(st.sampled_from(DISEASES), min_size=2, unique=True),
    between=st.sampled_from(["+", " + ", ",", ", ", ";", "; ", "|", "/", " & ", " and ", "\n"]),
)
def test_several_labels_are_one_class_in_any_spelling(picked, between):
    assert classes(*DISEASES, between.join(picked)) == [*DISEASES, "+".join(sorted(picked))]


def test_spaces_divide_only_into_known_labels():
    assert classes("rust", "scab", "scab rust", "leaf rust") == ["rust", "scab", "rust+scab", "leaf rust"]
    assert classes("rust, scab", "scab, rust") == ["rust+scab"] * 2


def test_single_names_stay_whole():
    names = [
        "Pepper,_bell___healthy",
        "Corn___Cercospora_leaf_spot Gray_leaf_spot",
        "K+ deficiency",
        "3+",
        "None",
        "007",
    ]
    assert classes(*names) == names


@pytest.mark.parametrize("mark", ["NA", "#N/A", "n/a", "NaN", "<NA>", "null", "?", "-", "#REF!", "no_label", "unknown"])
def test_a_placeholder_is_no_class_unless_asked(mark, messages):
    assert classes("rust", mark) == ["rust", ""]
    assert repr(mark) in messages.text and "--literal-labels" in messages.text
    assert classes("rust", mark, literal=True) == ["rust", mark]


def test_a_number_has_one_spelling():
    assert classes("1.00E+00", "1.0", "1,00", "2.0", "2.50", "10", "-1") == ["1", "1", "1", "2", "2.5", "10", ""]


def test_keys_match_across_data_sets():
    assert class_key("Scab+early_blight") == class_key("Early blight + scab")
    assert class_key("1.0") == class_key("1") != class_key("10")


def folders(root, *names, **options):
    write_photos(root, [f"{name}/{n}.jpg" for n, name in enumerate(names)])
    return read_source(root, **options).table


@pytest.mark.parametrize(
    "names",
    [
        ("cashew/healthy", "cashew/gummosis", "cassava/healthy", "cassava/green"),
        ("cashew/dieback", "cashew/gummosis", "cassava/bacteriosis", "cassava/green"),
        ("cashew/0", "cashew/1", "cassava/0", "cassava/1"),
    ],
)
def test_crop_then_disease_must_be_picked(tmp_path, names):
    with pytest.raises(PlantModelsError, match="cashew, cassava.*--class-folders"):
        folders(tmp_path, *names)
    for level, label in [("outer", "{0}"), ("inner", "{1}"), ("both", "{0} {1}")]:
        expected = {label.format(*name.split("/")) for name in names}
        assert set(read_source(tmp_path, class_folders=level).table["label"]) == expected


def test_batches_inside_a_class_belong_to_it(tmp_path, messages):
    table = folders(tmp_path, "rust/north", "rust/south", "scab/north", "scab/south", "Unlabeled")
    assert list(table["label"]) == ["rust", "rust", "scab", "scab"]
    assert "rust/north" in messages.text


def test_parts_and_plants_inside_a_class_are_kept(tmp_path):
    table = folders(tmp_path, "a/test/plant_1", "a/train/plant_2", "b/test/plant_3", "b/train")
    assert table[["label", "group", "split"]].to_numpy().tolist() == [
        ["a", "plant_1", "test"], ["a", "plant_2", "train"], ["b", "plant_3", "test"], ["b", "", "train"],
    ]  # fmt: skip


def test_numbers_as_classes_from_audit_to_predict(tmp_path):
    grades = ["0", "1", "10", "2"]
    photos = write_photos(tmp_path / "photos", [f"{grades[n % 4]}/{n}.jpg" for n in range(64)])
    assert list(plant_models.audit(photos, tmp_path / "audit").tables["classes"]["label"]) == grades
    run = plant_models.train(
        photos, out=tmp_path / "run", figures=False, **TINY | {"image_size": 20, "blocks": 1, "epochs": 1}
    )
    assert run.classes == grades
    assert len(plant_models.evaluate(run, photos, figures=False, robustness=False)) == 1
    assert set(plant_models.predict(run, photos / "10")["label"]) <= set(grades)
