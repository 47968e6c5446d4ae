import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from conftest import write_photos
from platformdirs.windows import Windows

import plant_models
from plant_models.data.cache import SECTIONS, ArrayCache, build_once, key_of
from plant_models.data.cache_seals import files_of
from plant_models.data.digests import file_digest, file_digests
from plant_models.data.sources import read_source
from plant_models.files import files_under


@pytest.fixture
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("PLANT_MODELS_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def archive(tmp_path):
    photos = write_photos(tmp_path / "leaves", [f"{label}/{number}.png" for label in "ab" for number in range(3)])
    return shutil.make_archive(photos, "zip", photos)


def flip_last_byte(file):
    content = file.read_bytes()
    file.write_bytes(content[:-1] + bytes([content[-1] ^ 1]))


def test_clearing_removes_only_our_entries(own_cache, archive, tmp_path):
    plant_models.audit(archive, tmp_path / "audit")
    unpacked = read_source(archive).root.relative_to(own_cache)
    mine = ["weights/best.png", "features/a/b.png", "sample/1/leaf.jpg", "unpacked/2024/a.png", f"{unpacked}/a/new.png"]
    from_release_0_3 = ["sample/1/photos/rust/leaf_00002.jpg", f"unpacked/{'0' * 64}/a/0.png"]
    write_photos(own_cache, mine + from_release_0_3)
    for _ in range(2):
        plant_models.clear_cache()
    assert set(files_under(own_cache)) == {*mine, f"{unpacked}.seal"}
    assert not any(plant_models.cache_sizes().values())


def test_a_damaged_unpacked_zip_is_unpacked_again(own_cache, archive):
    source = read_source(archive)
    photo = source.root / "a/0.png"
    content = photo.read_bytes()
    for damage in (photo.unlink, lambda: flip_last_byte(photo), lambda: write_photos(source.root, ["a/new.png"])):
        damage()
        assert read_source(archive).table.equals(source.table) and photo.read_bytes() == content
    assert list(own_cache.glob("unpacked/.replaced-1/a/new.png"))


def test_a_file_is_built_again_only_when_it_is_damaged(own_cache):
    def entry():
        return build_once("copies/entry", lambda file: built.append(file.write_text("whole")))

    built = []
    flip_last_byte(entry())
    assert entry().read_text() == entry().read_text() == "whole" and len(built) == 2


def test_damaged_arrays_count_as_missing(own_cache):
    store = ArrayCache("prepared")
    store["ab"] = {"image": np.zeros((4, 4), np.uint8)}
    assert "ab" in store
    flip_last_byte(next(own_cache.rglob("ab.safetensors")))
    assert "ab" not in store


def test_damaged_digests_are_computed_again(own_cache, tmp_path, monkeypatch):
    monkeypatch.setattr("plant_models.data.digests._SETTLING_NANOSECONDS", -(10**9))
    right = file_digest(write_photos(tmp_path, ["a.png"]) / "a.png")
    file_digests(tmp_path, ["a.png"])
    (memo,) = own_cache.glob("digests/*")
    for text in (memo.read_text().replace(right, right[::-1]), "[]", "{"):
        memo.write_text(text)
        assert file_digests(tmp_path, ["a.png"]) == [right]


def test_clearing_removes_tables_and_what_a_killed_writer_left(own_cache):
    def build(folder):
        shutil.copytree(write_photos(folder, ["a/0.png"]), own_cache / "kept")
        unfinished.append(folder)

    unfinished = []
    build_once(f"borders/{key_of()}.csv", lambda file: file.write_text("class"))
    build_once(f"unpacked/{key_of()}", build)
    (own_cache / "kept").rename(unfinished[0])
    plant_models.clear_cache()
    assert not files_under(own_cache)


def test_every_path_fits_windows_limit(own_cache, tmp_path, monkeypatch):
    """For the longest user name and process numbers, and the longest path in a zip that the manual allows."""

    def note_lengths_and_replace(source, target):
        replace(source, target)
        for path in map(Path, (source, target)):
            lengths.update(len(str((path / name).relative_to(own_cache))) for name in [".", *files_of(Path(target))])

    lengths, replace = set(), os.replace
    monkeypatch.setattr(os, "replace", note_lengths_and_replace)
    monkeypatch.setattr("plant_models.files.os.getpid", lambda: 2**32 - 1)
    monkeypatch.setattr("plant_models.files.threading.get_native_id", lambda: 2**32 - 1)
    monkeypatch.setenv("WIN_PD_OVERRIDE_LOCAL_APPDATA", rf"C:\Users\{'u' * 20}\AppData\Local")
    room = 259 - len(Windows("plant-models").user_cache_dir + "\\")  # the 260th character ends the string

    for section in SECTIONS:
        ArrayCache(section)["0" * 64] = {"image": np.zeros(1)}
        build_once(f"{section}/{key_of()}.safetensors", Path.touch)
    assert room - max(lengths) == 43

    member = "rust/" + "x" * 144 + ".png"
    archive = shutil.make_archive(tmp_path / "leaves", "zip", write_photos(tmp_path / "leaves", [member]))
    for _ in range(2):  # the second time replaces a damaged entry
        flip_last_byte(read_source(archive).root / member)
    assert len(member) == 153 and max(lengths) == room
