import shutil
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from conftest import picture
from PIL import ExifTags, Image, ImageDraw, ImageOps
from scipy.fft import dctn

from plant_models.data import near_duplicates
from plant_models.data.bursts import burst_pairs
from plant_models.data.copy_names import trace_names
from plant_models.data.dataset import prepare_dataset
from plant_models.data.near_duplicates import connect, find_near_duplicates
from plant_models.data.sample import draw_leaf
from plant_models.data.seen import seen_by
from plant_models.data.signatures import perceptual_hash, signature_of
from plant_models.data.sources import read_source
from plant_models.inputs import Preprocessing

UUID = "0a1b2c3d-0a1b-4a1b-8a1b-0a1b2c3d4e5f"


def leaf(seed):
    return Image.fromarray(draw_leaf("rust", np.random.default_rng(seed))[0])


def sets_of(pictures):
    signatures = list(map(signature_of, pictures))
    return find_near_duplicates(len(signatures), signatures.__getitem__)


def prepared(folder):
    return prepare_dataset(read_source(folder), Preprocessing(32))


def test_the_hash_follows_its_definition():
    grey = np.asarray(picture(3).convert("L").resize((32, 32), Image.Resampling.BOX), float)
    coefficients = dctn(grey, norm="ortho")[1:17, 1:17].ravel()
    assert np.array_equal(perceptual_hash(picture(3))[0] > 0, coefficients > np.median(coefficients))


@pytest.mark.parametrize(
    "alter",
    [
        lambda photo, angle: photo.rotate(angle, Image.Resampling.BILINEAR),
        lambda photo, angle: ImageOps.mirror(photo).rotate(angle, expand=True, fillcolor="white"),
        lambda photo, _: photo.crop((photo.width // 5, 0, photo.width, photo.height * 4 // 5)),
        lambda photo, angle: photo.resize((224, 224)).rotate(angle).point(lambda value: value * 0.7),
    ],
    ids=["turned", "mirrored and turned", "cropped", "squeezed, turned and dimmed"],
)
def test_altered_copies_are_found_and_other_leaves_are_not(alter):
    originals = [leaf(seed).resize((280, 200)) for seed in range(10)]
    sets = sets_of(originals + [alter(photo, 17 + 35 * n) for n, photo in enumerate(originals)])
    assert len(set(sets[:10])) == 10 and (sets[:10] == sets[10:]).sum() >= 9


def test_different_leaf_discs_on_white_are_not_copies():
    def disc(seed):
        photo = Image.new("RGB", (200, 200), "white")
        (pen := ImageDraw.Draw(photo)).ellipse((20, 20, 180, 180), (60, 140, 50))
        for x, y in np.random.default_rng(seed).integers(50, 145, (5, 2)):
            pen.ellipse((x, y, x + 6, y + 6), (90, 50, 20))
        return photo

    assert list(sets_of([*map(disc, range(40)), disc(7).resize((150, 150))])) == [*range(40), 7]


def test_pictures_without_detail_are_not_copies():
    assert list(sets_of([Image.new("RGB", size, "green") for size in ((1, 1), (900, 2), (50, 50))])) == [0, 1, 2]


def test_near_identical_frames_take_about_one_comparison_each(monkeypatch):
    compared, real = [], near_duplicates.agreement_in_frame
    monkeypatch.setattr(near_duplicates, "agreement_in_frame", lambda *pair: compared.append(1) or real(*pair))
    rng, frame = np.random.default_rng(0), np.asarray(leaf(0).resize((96, 96)))
    frames = [Image.fromarray(rng.normal(frame, 2).clip(0, 255).astype(np.uint8)) for _ in range(100)]
    assert not sets_of(frames).any() and len(compared) < 150


@pytest.mark.parametrize(
    "families",
    [
        [[f"{stem}_jpg.rf.{n:032x}" for n in range(3)] for stem in ("1", "leaf")],
        [["train/IMG_0042_JPG.rf.0123abcd", "valid/IMG_0042_JPG.rf.4567abcd"]],
        [["a", f"output/rust_original_a.jpg_{UUID}"], [f"output/rust_original_b.jpg_{UUID}"]],
        [["aug_0_812", "aug_0_9301"], ["aug_1_4410", "aug_1_77"]],
        [["_3_8123456", "_3_930111"], ["_14_4410987", "_14_7712345"]],
        [["leaf1_0_812", "leaf1_0_9301"], ["leaf2_0_4410", "leaf2_0_77"]],
        [["oak", "oak_0_812", "oak_flipLR", "oak_rot90_aug3", "oak - Copy (2)", "Copy of oak", "aug_oak"], ["elm"]],
        [["RS 12_90deg", "RS 12_new30degFlipLR"], ["RS 13_flipTB", "RS 13_rotated_-15"]],
        [["train/1", "train/1_flip"], ["test/1"]],
    ],
)
def test_names_join_the_copies_of_each_photo(families):
    paths = [f"{name}.jpg" for family in families for name in family]
    found = trace_names(paths, ["rust"] * len(paths))["family"]
    expected = [n for n, family in enumerate(families) for _ in family]
    assert list(pd.factorize(found.where(found != "", pd.Series(paths)))[0]) == expected


@pytest.mark.parametrize(
    "names",
    [
        ["black_rot1", "black_rot_2", "black_rot (3)", "redrot (4)"],
        [f"plot1_aug_{n}" for n in range(40)],
        [f"plot_{plot}_{n}" for plot in (1, 2) for n in (1, 2, 7001, 7002, 7003)],
        ["IMG_20240501_101500", "IMG_20240501_151501"],
        ["aug_0_812", "aug_0_9301", "aug_0_4410"],
        ["image_jpg.rf.0123abcd", "image_jpg.rf.4567abcd"],
    ],
)
def test_ordinary_names_join_nothing(names):
    assert (trace_names([f"{name}.jpg" for name in names], ["rust"] * len(names))["family"] == "").all()


def test_bursts_are_grouped_by_camera_and_time(tmp_path):
    shots = [("A", "10:00:59"), ("A", "10:01:00"), ("A", "10:01:02"), ("B", "10:01:00"), ("A", "10:01:30"), ("A", "")]
    for number, (camera, time) in enumerate(shots):
        exif = Image.Exif()
        exif[ExifTags.Base.Model] = camera
        exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = f"2024:05:01 {time}"
        (tmp_path / "ab"[number // 4]).mkdir(exist_ok=True)
        picture(number).save(tmp_path / "ab"[number // 4] / f"{number}.jpg", exif=exif)
    assert list(pd.factorize(prepared(tmp_path).table["group"])[0]) == [0, 0, 0, 1, 2, 3]


@pytest.mark.parametrize(("gap", "largest"), [(0, 1), (1, 10), (2, 1)])
def test_steady_shooting_and_a_stopped_clock_are_not_one_burst(gap, largest):
    pairs = burst_pairs(pd.Series(["camera"] * 300), pd.Series(np.arange(300.0) * gap))
    assert np.bincount(connect(300, pairs)).max() == largest


@pytest.mark.parametrize("gone", [False, True])
def test_a_stored_run_recognises_copies_of_its_photos(tmp_path, monkeypatch, messages, gone):
    photos = {"own/a/0": leaf(0), "own/a/1": leaf(1), "own/b/2": leaf(2), "own/b/3": leaf(3)}
    photos |= {"new/a/flipped": ImageOps.flip(leaf(0)), "new/a/turned": leaf(1).rotate(25), "new/b/2_aug1": leaf(8)}
    photos |= {"new/b/fresh": leaf(9), "new/b/tested": leaf(3)}
    for name, photo in photos.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        photo.save(tmp_path / f"{name}.png")
    own = prepared(tmp_path / "own")
    saved = {"digests": own.table["digest"].to_numpy("S64"), "hashes": own.hashes()[:, 0]}
    run = SimpleNamespace(
        data={"location": own.source.location},
        photos=own.table[["path", "label", "digest"]].assign(split=["train", "train", "val", "test"]),
        arrays=lambda _: saved,
    )
    monkeypatch.setenv("PLANT_MODELS_CACHE", str(tmp_path / "empty cache"))
    if gone:
        shutil.rmtree(tmp_path / "own")
    assert list(seen_by(run, prepared(tmp_path / "new"))) == [True, not gone, True, False, False]
    assert ("rough likeness" in messages.text) == gone
