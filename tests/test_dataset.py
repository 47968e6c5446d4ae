import shutil

import numpy as np
import pandas as pd
import pytest
from conftest import picture, settings_for, write_photos
from PIL import Image

from plant_models import PlantModelsError
from plant_models.data import dataset as dataset_module
from plant_models.data.dataset import prepare_dataset, split_dataset
from plant_models.data.findings import examine
from plant_models.data.sample import CLASSES, draw_leaf
from plant_models.data.sources import read_source
from plant_models.files import read_table, write_table
from plant_models.inputs import Preprocessing

NAMES = [f"{label}/{number}.png" for label in "ab" for number in range(12)]


def prepared(folder, size=32):
    return prepare_dataset(read_source(folder), Preprocessing(size))


def test_a_given_split_is_kept_and_its_faults_are_reported(tmp_path):
    write_photos(tmp_path, [f"train/{name}" for name in NAMES] + ["test/a/x.png", "test/b/y.png"])
    shutil.copy(tmp_path / "train/a/0.png", tmp_path / "test/b/twin.png")
    dataset = split_dataset(prepared(tmp_path), settings_for("plantxvit"))
    table = dataset.table
    assert table["path"].str.startswith("test/").equals(table["split"] == "test")
    assert 2 <= (table["split"] == "val").sum() <= 6
    assert list(table["path"][table["split"] == "test"]) == ["test/a/x.png", "test/b/y.png"]
    (finding,) = examine(dataset).serious
    assert "not scored" in finding and "twin.png" in finding


def test_a_test_folder_of_nothing_but_copies_stops_the_run(tmp_path):
    shutil.copytree(write_photos(tmp_path / "train", NAMES), tmp_path / "test")
    with pytest.raises(PlantModelsError, match="Every test photo"):
        split_dataset(prepared(tmp_path), settings_for("plantxvit"))


def test_only_the_split_seed_changes_the_split(tmp_path):
    dataset = prepared(write_photos(tmp_path, NAMES))
    usual, other_seed, other_split_seed = (
        list(split_dataset(dataset, settings_for("plantxvit", **options)).table["split"])
        for options in ({}, {"seed": 1}, {"split_seed": 1})
    )
    assert usual == other_seed != other_split_seed


def test_photos_keep_their_split_when_copies_join_them(tmp_path):
    def splits():
        return split_dataset(prepared(tmp_path), settings_for("plantxvit")).table.set_index("path")["split"]

    names = [f"{label}/{number}.png" for label in "ab" for number in range(40)]
    for seed, name in enumerate(names):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        picture(seed, (160, 120)).save(tmp_path / name)
    before = splits()
    for number, name in enumerate(names):
        photo, file = Image.open(tmp_path / name), tmp_path / name
        if number % 2:
            photo.transpose(Image.Transpose.FLIP_LEFT_RIGHT).save(file.with_stem(f"{file.stem}_flipLR"))
        else:
            photo.resize((120, 90)).save(file.with_name(f"other{number}.jpg"))
    assert splits()[before.index].equals(before)


@pytest.mark.parametrize(
    ("folder", "known"), [("x/Apple___{}", "PlantVillage"), ("embrapa/{}", "Embrapa"), ("mine/{}", None)]
)
def test_sets_known_to_share_leaves_say_so_unless_they_have_groups(tmp_path, folder, known):
    write_photos(tmp_path, [f"{folder.format(label)}/{n}.png" for label in ("rust", "scab") for n in range(3)])
    source = read_source(tmp_path / folder.partition("/")[0])
    said = examine(prepare_dataset(source, Preprocessing(32))).serious
    assert [known in sentence for sentence in said] == ([True] if known else [])
    source.table["group"] = list("112233")
    assert not examine(prepare_dataset(source, Preprocessing(32))).serious


@pytest.mark.parametrize(
    ("names", "message"), [([*NAMES, "rare/1.png", "rare/2.png"], "'rare'"), (NAMES[:12], "one class only, 'a'")]
)
def test_too_little_to_split(tmp_path, names, message):
    with pytest.raises(PlantModelsError, match=message):
        split_dataset(prepared(write_photos(tmp_path, names)), settings_for("plantxvit"))


def test_copies_and_groups_are_joined_and_others_are_not(tmp_path, leaves):
    shutil.copytree(leaves / "photos", tmp_path, dirs_exist_ok=True)
    original = Image.open(tmp_path / "rust/leaf_00002.jpg")
    original.resize((200, 150)).save(tmp_path / "rust/twin_small.jpg", quality=70)
    original.transpose(Image.Transpose.ROTATE_90).save(tmp_path / "rust/twin_turned.png")
    original.transpose(Image.Transpose.FLIP_LEFT_RIGHT).save(tmp_path / "rust/twin_flipped.png")
    for colour in ("red", "green"):
        Image.new("RGB", (40, 40), colour).save(tmp_path / f"rust/{colour}.png")
    source = read_source(tmp_path)
    source.table.loc[source.table["path"].str.contains("twin_small|leaf_00006"), "group"] = "one tree"
    table = prepare_dataset(source, Preprocessing(32)).table
    shared = table["path"][table.duplicated("group", keep=False)]
    assert sorted(name[5:-4] for name in shared) == [
        "leaf_00002",
        "leaf_00006",
        "twin_flipped",
        "twin_small",
        "twin_turned",
    ]


def test_the_cache_is_reused_but_never_stale(tmp_path, monkeypatch):
    write_photos(tmp_path, NAMES)
    before = prepared(tmp_path, 24)
    read = []
    real = dataset_module.read_photo
    monkeypatch.setattr(dataset_module, "read_photo", lambda path, size: read.append(path.name) or real(path, size))
    assert prepared(tmp_path, 24).fingerprint == before.fingerprint
    Image.new("RGB", (64, 48), (1, 2, 3)).save(tmp_path / "a/0.png")
    next(before.store.folder.rglob(f"{before.table['digest'][1]}*")).write_bytes(b"cut short")
    after = prepared(tmp_path, 24)
    assert sorted(read) == ["0.png", "1.png"]
    assert after.fingerprint != before.fingerprint
    assert after.store[after.table["digest"][0]]["image"][0, 0].tolist() == [1, 2, 3]


def test_a_few_unreadable_photos_are_left_out_and_many_stop_the_run(tmp_path):
    write_photos(tmp_path, NAMES)
    (tmp_path / "a/0.png").write_bytes(b"")
    dataset = prepared(tmp_path)
    assert (len(dataset.table), len(dataset.unreadable)) == (23, 1)
    (tmp_path / "b/0.png").write_bytes(b"<html>")
    with pytest.raises(PlantModelsError, match=r"(?s)2 of 24.*a.0.png.*b.0.png"):
        prepared(tmp_path)


@pytest.mark.parametrize("label", CLASSES)
def test_the_sample_is_seeded_and_its_masks_mark_the_lesions(label):
    photo, mask = draw_leaf(label, np.random.default_rng(5))
    assert np.array_equal(photo, draw_leaf(label, np.random.default_rng(5))[0])
    assert mask[..., 0].any() == (label != "healthy")
    if label != "healthy":
        greenness = photo[..., 1].astype(int) - photo[..., 0]
        assert greenness[mask[..., 0] > 0].mean() < greenness[mask[..., 1] > 0].mean() - 20


def test_text_stays_text_in_a_table(tmp_path):
    names = ["=1+1", "-x", "@a", "'quoted", "007", "NA", "a,b"]
    write_table(tmp_path / "a.csv", pd.DataFrame({"label": names, "loss": -1.5}))
    assert (tmp_path / "a.csv").read_text().splitlines()[1] == "'=1+1,-1.5"
    assert list(read_table(tmp_path / "a.csv")["label"]) == names
