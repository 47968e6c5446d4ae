import struct
import zlib

import numpy as np
import pytest
from conftest import picture
from PIL import Image

from plant_models.data import photos
from plant_models.data.photos import read_photo
from plant_models.data.preparation import resize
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
    photos._set_up_pillow()
    UPRIGHT.convert(mode).save(tmp_path / name, **options)
    assert list(photos.photos_under(tmp_path)) == [tmp_path / name]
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
    photos._set_up_pillow()
    monkeypatch.setattr(photos, "find_spec", lambda name: None)
    (tmp_path / "a.heic").write_bytes(b"not readable without the plug-in")
    with pytest.raises(UnreadablePhoto, match="heic extra"):
        read_photo(tmp_path / "a.heic")
