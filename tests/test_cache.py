import shutil

import numpy as np
import pytest
from conftest import write_photos

import plant_models
from plant_models.data.cache import ArrayCache, build_once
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
