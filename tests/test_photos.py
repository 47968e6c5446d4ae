import os
import struct
import subprocess
import sys
import zlib

import numpy as np
import pytest
from conftest import picture
from PIL import Image

from plant_models.data import photos
from plant_models.data.photo_files import photos_under
from plant_models.data.photos import read_photo
from plant_models.data.preprocessing import resize
from plant_models.data.sample import draw_leaf
from plant_models.errors import UnreadablePhoto

UPRIGHT = picture(0, (192, 144))
T = Image.Transpose


def distance(file, expected=UPRIGHT):
    return np.abs(np.asarray(read_photo(file), float) - np.asarray(expected.convert("RGB"))).mean()


@pytest.mark.parametrize(
    ("orientation", "stored"),
    {
        2: T.FLIP_LEFT_RIGHT,
        3: T.ROTATE_180,
        4: T.FLIP_TOP_BOTTOM,
        5: T.TRANSPOSE,
        6: T.ROTATE_90,
        7: T.TRANSVERSE,
        8: T.ROTATE_270,
    }.items(),
)
@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.tif", "a.webp"])
def test_exif_orientation_is_applied(tmp_path, orientation, stored, name):
    exif = Image.Exif()
    exif[0x0112] = orientation
    UPRIGHT.transpose(stored).save(tmp_path / name, exif=exif, **({} if name == "a.tif" else {"quality": 95}))
    assert distance(tmp_path / name) < 4


@pytest.mark.parametrize(
    ("name", "mode", "options"),
    [
        ("a.JPG", "RGB", {"progressive": True}),
        ("a.jfif", "CMYK", {}),
        ("a.jpg", "RGB", {"format": "MPO", "save_all": True, "append_images": [picture(1)]}),
        ("a.jpg", "RGB", {"format": "PNG"}),
        *((f"a.{suffix}", "RGB", {}) for suffix in ("webp", "bmp", "avif", "tiff", "heic")),
        ("a.png", "RGBA", {}),
        ("-é 葉 ?&#[=.png", "RGB", {}),
    ],
)
def test_ordinary_forms_give_the_same_picture(tmp_path, name, mode, options):
    photos._pillow_formats()
    UPRIGHT.convert(mode).save(tmp_path / name, **options)
    assert list(photos_under(tmp_path)) == [tmp_path / name]
    assert distance(tmp_path / name) < 5


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_sixteen_bits_keep_their_shades(tmp_path, name):
    import cv2

    grey = UPRIGHT.convert("L")
    Image.fromarray(np.asarray(grey).astype(np.uint16) * 257).save(tmp_path / name)
    assert distance(tmp_path / name, grey) == 0
    cv2.imwrite(str(tmp_path / name), np.asarray(UPRIGHT)[..., ::-1].astype(np.uint16) * 257)
    assert distance(tmp_path / name) == 0


@pytest.mark.parametrize("mode", ["L", "P"])
def test_grey_and_palette(tmp_path, mode):
    UPRIGHT.convert(mode).save(tmp_path / "a.png")
    assert distance(tmp_path / "a.png", UPRIGHT.convert(mode)) == 0


def test_transparency_is_laid_on_white(tmp_path):
    Image.new("RGBA", (8, 8), (200, 0, 0, 0)).save(tmp_path / "a.png")
    assert np.asarray(read_photo(tmp_path / "a.png")).min() == 255


def test_reduced_decoding_is_within_a_grey_level(tmp_path):
    leaf, _ = draw_leaf("rust", np.random.default_rng(0))
    Image.fromarray(leaf).resize((2048, 1365)).save(tmp_path / "a.jpg", quality=92)
    reduced = read_photo(tmp_path / "a.jpg", 224)
    assert reduced.width == 512
    assert np.abs(resize(reduced, 224) - resize(read_photo(tmp_path / "a.jpg"), 224).astype(float)).mean() < 1


def test_a_200_megapixel_photo_is_read(tmp_path):
    Image.new("L", (16320, 12240), 90).save(tmp_path / "a.jpg")
    assert np.asarray(read_photo(tmp_path / "a.jpg", 224)).mean() == 90


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [16_000, 30_000])
def test_a_larger_one_is_refused_from_its_header(tmp_path, side):
    picture(0).save(tmp_path / "a.png")
    data = (tmp_path / "a.png").read_bytes()
    header = b"IHDR" + struct.pack(">II", side, side) + data[24:29]
    (tmp_path / "a.png").write_bytes(data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:])
    with pytest.raises(UnreadablePhoto, match="250 megapixels"):
        read_photo(tmp_path / "a.png")


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda data: b"", "empty"),
        (lambda data: data[: len(data) // 2], "cut short"),
        (lambda data: b"<html>", "not a picture"),
    ],
)
def test_a_bad_file_is_named_with_its_cause(tmp_path, damage, cause):
    UPRIGHT.save(file := tmp_path / "bad.jpg")
    file.write_bytes(damage(file.read_bytes()))
    with pytest.raises(UnreadablePhoto, match=f"bad.jpg.*{cause}"):
        read_photo(file, 224)


def test_heic_without_its_extra_names_the_extra(tmp_path, monkeypatch):
    photos._pillow_formats()
    monkeypatch.setattr(photos, "find_spec", lambda name: None)
    (tmp_path / "a.heic").write_bytes(b"not readable without the plug-in")
    with pytest.raises(UnreadablePhoto, match="heic extra"):
        read_photo(tmp_path / "a.heic")


@pytest.mark.parametrize(
    "odd",
    [(282, 2, 3, b"72"), (271, 3, 1, b"\x07"), (34665, 2, 2, b"x"), (34853, 4, 1, b"\xff\xff"), (296, 99, 1, b"")],
)
@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.webp"])
def test_an_odd_exif_tag_does_no_harm(tmp_path, name, odd):
    tags = b"".join(struct.pack("<HHI4s", *tag) for tag in [(274, 3, 1, b"\x06"), odd])
    exif = b"Exif\0\0II*\0" + struct.pack("<IH", 8, 2) + tags + bytes(4)
    UPRIGHT.transpose(T.ROTATE_90).save(tmp_path / name, exif=exif, quality=95)
    assert distance(tmp_path / name) < 4


@pytest.mark.parametrize("bits", [10, 12, 14])
@pytest.mark.parametrize("name", ["a.png", "a.tif"])
@pytest.mark.parametrize("mode", ["L", "RGB"])
def test_a_sensors_bits_are_scaled_to_full_brightness(tmp_path, messages, bits, name, mode):
    import cv2

    samples = np.atleast_3d(UPRIGHT.convert(mode))[..., ::-1].astype(np.uint16)
    cv2.imwrite(str(tmp_path / name), samples << (bits - 8))
    assert distance(tmp_path / name, UPRIGHT.convert(mode)) == 0
    assert f"only {bits} of their 16 bits" in messages.text


@pytest.mark.parametrize("planar", [False, True])
def test_a_sideways_twelve_bit_tiff_is_turned_once(tmp_path, planar):
    import tifffile

    samples = np.asarray(UPRIGHT.transpose(T.ROTATE_90)).astype(np.uint16) * 16
    samples = np.moveaxis(samples, -1, 0) if planar else samples
    tifffile.imwrite(tmp_path / "a.tif", samples, photometric="rgb", extratags=[(274, 3, 1, 6)])
    assert distance(tmp_path / "a.tif") == 0


def test_a_large_picture_is_reduced_in_strips(tmp_path, monkeypatch):
    monkeypatch.setattr(photos, "LARGE_PIXELS", 1000)
    UPRIGHT.convert("RGBA").save(tmp_path / "a.png")
    assert read_photo(tmp_path / "a.png", 12).tobytes() == UPRIGHT.reduce(3).tobytes()
    assert read_photo(tmp_path / "a.png").size == UPRIGHT.size


@pytest.mark.skipif(sys.platform != "linux", reason="limits the address space")
@pytest.mark.parametrize(("spare", "errors"), [(330, ["", ""]), (120, ["a.png: there is not enough", "b.png: there"])])
def test_large_pictures_need_the_memory_of_one_or_are_named(tmp_path, spare, errors):
    Image.new("RGB", (8000, 6000), "green").save(tmp_path / "a.png", compress_level=1)  # 192 MB when decoded
    (tmp_path / "b.png").hardlink_to(tmp_path / "a.png")
    script = f"""
import resource
from pathlib import Path
from plant_models.data.stream import prepared_photos
from plant_models.inputs import Preprocessing
used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + {spare} * 10**6,) * 2)
for photo in prepared_photos(sorted(Path({str(tmp_path)!r}).iterdir()), Preprocessing(32)):
    print(photo.error)
"""
    environment = os.environ | {"MALLOC_ARENA_MAX": "1"}
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True, env=environment)
    for line, error in zip(done.stdout.splitlines(), errors, strict=True):
        assert error in line and bool(error) == bool(line)


def test_postscript_is_not_taken_for_a_photo(tmp_path):
    picture(0).save(tmp_path / "leaf.jpg", "EPS")
    with pytest.raises(UnreadablePhoto, match="not a"):
        read_photo(tmp_path / "leaf.jpg")
