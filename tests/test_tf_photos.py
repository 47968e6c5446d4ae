"""What an export does to a photo, against Pillow and OpenCV."""

import numpy as np
import pytest
import tensorflow as tf
from conftest import picture
from PIL import ExifTags, Image

from plant_models.data.photos import read_photo
from plant_models.data.preprocessing import equalise, resize
from plant_models.deploy import tf_clahe, tf_photos


def assert_read_alike(file, needed=224):
    decoded = tf_photos.decode_photo(tf.constant(file.read_bytes()), needed).numpy()
    np.testing.assert_allclose(decoded, np.asarray(read_photo(file, needed), int), atol=1, rtol=0, strict=False)
    return decoded


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp"])
@pytest.mark.parametrize("byte_order", "<>")
def test_a_photo_is_turned_upright(tmp_path, suffix, byte_order):
    for orientation in range(10):
        exif = Image.Exif()
        exif.endian = byte_order
        exif.update({ExifTags.Base.Make: "camera", ExifTags.Base.Orientation: orientation})
        picture(0).save(file := tmp_path / f"leaf.{suffix}", exif=exif)
        assert assert_read_alike(file).shape == ((64, 48, 3) if 5 <= orientation <= 8 else (48, 64, 3))


@pytest.mark.parametrize(
    "tags",
    [
        {"xmp": b'<rdf:Description tiff:Orientation="6"/>'},
        {"exif": b"Exif\0\0II*\0\xff\xff\0\0"},
        {"exif": b"Exif\0\0MM\0*\0\0\0\x08\0\x01" + b"\x01\x12\0\x04\0\0\0\x01\0\0\0\x06" + bytes(4)},
    ],
    ids=["xmp", "cut short", "four bytes"],
)
@pytest.mark.filterwarnings("ignore:Corrupt EXIF")
def test_odd_tags_are_read_as_predict_reads_them(tmp_path, tags):
    picture(0).save(tmp_path / "leaf.jpg", **tags)
    assert_read_alike(tmp_path / "leaf.jpg")


@pytest.mark.parametrize("name", ["L.jpg", "CMYK.jpg", "L.png", "LA.png", "P.png", "RGBA.png", "RGBA.webp", "RGB.bmp"])
def test_any_colour_mode_becomes_rgb_on_white(tmp_path, name):
    image = picture(0).convert(mode := name.partition(".")[0])
    if "A" in mode:
        image.putalpha(picture(1).convert("L"))
    image.save(tmp_path / name)
    assert_read_alike(tmp_path / name)


@pytest.mark.parametrize(("height", "decoded"), [(47, 47), (48, 24), (97, 25), (400, 50)])
def test_a_large_jpeg_is_reduced_as_in_training(tmp_path, height, decoded):
    picture(0, (401, height)).save(tmp_path / "leaf.jpg")
    assert len(assert_read_alike(tmp_path / "leaf.jpg", needed=16)) == decoded


def test_a_jpeg_past_the_limit_is_refused_from_its_header(tmp_path):
    picture(0).save(tmp_path / "leaf.jpg")
    content = (tmp_path / "leaf.jpg").read_bytes()
    sides = content.index(b"\xff\xc0") + 5
    with pytest.raises(tf.errors.InvalidArgumentError, match="too many pixels"):
        tf_photos.decode_photo(tf.constant(content[:sides] + b"\x80\0\x80\0" + content[sides + 4 :]), 224)


@pytest.mark.parametrize("size", [36, 128, 224])
def test_resizing_is_pillows_and_clahe_is_opencvs(leaves, size):
    photo = read_photo(leaves / "photos/rust/leaf_00002.jpg")
    pixels = resize(photo, size)
    assert np.abs(tf_photos.resize(np.asarray(photo), size) - pixels).mean() < 0.02
    differences = np.abs(tf_clahe.equalise(tf.constant(pixels)) - equalise(pixels))
    assert differences.mean() < 0.1 and np.quantile(differences, 0.995) <= 1
