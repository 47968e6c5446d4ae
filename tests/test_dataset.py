import shutil

import numpy as np
import pandas as pd
import pytest
from conftest import picture, settings_for, write_photos
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy.fft import dctn

from plant_models import PlantModelsError
from plant_models.data import copies
from plant_models.data import dataset as dataset_module
from plant_models.data.dataset import prepare_dataset, split_dataset
from plant_models.data.findings import examine
from plant_models.data.sample import CLASSES, draw_leaf
from plant_models.data.sources import read_source
from plant_models.data.splits import SHARES, assign_splits, deal
from plant_models.files import read_table, write_table
from plant_models.settings import Preparation

NAMES = [f"{label}/{number}.png" for label in "ab" for number in range(12)]


def prepared(folder, size=32):
    return prepare_dataset(read_source(folder), Preparation(size))


@given(
    st.lists(st.tuples(st.sampled_from("abc"), st.integers(0, 40)), min_size=1, max_size=120),
    st.integers(0, 99),
    st.randoms(),
)
def test_a_group_stays_on_one_side_whatever_the_order(photos, seed, random):
    def parts(photos):
        groups = [str(group) for _, group in photos]
        return set(zip(groups, deal([label for label, _ in photos], groups, SHARES, seed), strict=True))

    assert len(parts(photos)) == len({group for _, group in photos})
    assert parts(photos) == parts(random.sample(photos, len(photos)))


@given(st.lists(st.integers(3, 150), min_size=1, max_size=4), st.integers(0, 99))
def test_every_class_is_split_70_10_20(sizes, seed):
    labels = [str(label) for label, size in enumerate(sizes) for _ in range(size)]
    counts = pd.crosstab(pd.Series(labels), pd.Series(deal(labels, list(map(str, range(len(labels)))), SHARES, seed)))
    for part, share in SHARES.items():
        assert counts[part].min() >= 1
        assert np.abs(counts[part] - share * np.array(sizes)).max() < 1.5


def test_a_seed_gives_the_same_split_everywhere():
    def initials(seed):
        return "".join(part[1] for part in deal(["a"] * 10, list("0123456789"), SHARES, seed))

    assert initials(0) == "errrrearrr"
    assert initials(1) != initials(0)


def test_folds_test_every_photo_once():
    table = pd.DataFrame({"label": list("ab" * 20), "group": list(map(str, range(40))), "split": ""})
    assert sum(assign_splits(table, 0, 4, fold) == "test" for fold in range(4)).eq(1).all()


def test_a_given_split_is_kept_and_its_faults_are_reported(tmp_path):
    write_photos(tmp_path, [f"train/{name}" for name in NAMES] + ["test/a/x.png", "test/b/y.png"])
    shutil.copy(tmp_path / "train/a/0.png", tmp_path / "test/b/twin.png")
    dataset = split_dataset(prepared(tmp_path), settings_for("plantxvit"))
    table = dataset.table
    assert table["path"].str.startswith("test/").equals(table["split"] == "test")
    assert (table["split"] == "val").sum() in (2, 3, 4)
    assert ["twin.png" in finding for finding in examine(dataset).serious] == [True, True]


@pytest.mark.parametrize(
    ("names", "message"), [([*NAMES, "rare/1.png", "rare/2.png"], "'rare'"), (NAMES[:12], "one class only, 'a'")]
)
def test_too_little_to_split(tmp_path, names, message):
    with pytest.raises(PlantModelsError, match=message):
        split_dataset(prepared(write_photos(tmp_path, names)), settings_for("plantxvit"))


def test_the_hash_follows_its_definition():
    grey = np.asarray(picture(3).convert("L").resize((32, 32), Image.Resampling.BOX), float)
    coefficients = dctn(grey, norm="ortho")[1:17, 1:17].ravel()
    assert np.array_equal(copies.perceptual_hash(picture(3))[0] > 0, coefficients > np.median(coefficients))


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
    table = prepare_dataset(source, Preparation(32)).table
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
