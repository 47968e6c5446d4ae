"""`read_photo` and `resize` as TensorFlow operations, so that a SavedModel reads a photo's file as `predict` does."""

from functools import partial
from typing import Any

from plant_models import backend
from plant_models.data.photos import MAX_PIXELS

backend.require_tensorflow("An export")
tf = backend.tf

_JPEG_REDUCTIONS = (1, 2, 4, 8)
# For grey, grey with alpha, RGB and RGBA, each with an opaque channel appended: where red, green, blue and alpha are.
_RGBA_CHANNELS = ((0, 0, 0, 1), (0, 0, 0, 1), (0, 1, 2, 3), (0, 1, 2, 3))
# What precedes the EXIF block in a JPEG, a PNG and a WebP. `\C` is any byte.
_UP_TO_EXIF = r"^\C*?(?:Exif\x00\x00|eXIf|EXIF\C{4})(MM\x00\*|II\*\x00)"
_UP_TO_XMP_ORIENTATION = r'^\C*?tiff:Orientation(?:="|>)'
_EXIF_BYTES, _ENTRY_BYTES, _ORIENTATION_TAG = 2**16, 12, 0x0112


def decode_photo(content: Any, needed: int) -> Any:
    """The upright RGB picture in a JPEG, PNG, WebP or BMP file's bytes. `needed` is as for `read_photo`."""
    picture = tf.cond(tf.io.is_jpeg(content), lambda: _decode_jpeg(content, needed), lambda: _decode_other(content))
    return _upright(tf.ensure_shape(picture, (None, None, 3)), orientation(content))


def resize(pictures: Any, size: int) -> Any:
    """As Pillow does it: across, then down, rounding halves up after each. A grey level can change a label."""
    for shape in ((tf.shape(pictures)[-3], size), (size, size)):
        pictures = tf.floor(tf.image.resize(pictures, shape, antialias=True) + 0.5)
    return pictures


def _decode_jpeg(content: Any, needed: int) -> Any:
    sides = tf.image.extract_jpeg_shape(content, tf.int64)[:2]
    tf.debugging.assert_less_equal(
        tf.reduce_prod(sides), tf.constant(MAX_PIXELS, tf.int64), "A photo has too many pixels. Send a smaller copy."
    )
    # A large JPEG is decoded at the same reduced scale as in training.
    affordable = tf.reduce_min(sides) // (needed * 3 // 2) >= _JPEG_REDUCTIONS[1:]
    decode = partial(tf.io.decode_jpeg, content, channels=3, dct_method="INTEGER_ACCURATE")
    return tf.switch_case(
        tf.math.count_nonzero(affordable, dtype=tf.int32), [partial(decode, ratio=each) for each in _JPEG_REDUCTIONS]
    )


def _decode_other(content: Any) -> Any:
    """What is transparent is laid on white."""
    picture = tf.io.decode_image(content, expand_animations=False)
    channels = tf.gather(_RGBA_CHANNELS, tf.shape(picture)[-1] - 1)
    rgba = tf.gather(tf.pad(picture, ((0, 0), (0, 0), (0, 1)), constant_values=255), channels, axis=-1)
    colour, alpha = tf.cast(rgba[..., :3], tf.float32), tf.cast(rgba[..., 3:], tf.float32) / 255
    return tf.cast(tf.round(255 + (colour - 255) * alpha), tf.uint8)


def orientation(content: Any) -> Any:
    """EXIF's number for how a picture is stored, from its EXIF block or else its XMP, or 0 where it has none."""
    exif = _start_after(content, _UP_TO_EXIF, r"\1", _EXIF_BYTES)
    big_endian = exif[0] == ord("M")

    def byte(at: Any) -> Any:
        return tf.gather(exif, tf.minimum(at, _EXIF_BYTES - 1))

    def short(at: Any) -> Any:
        return tf.where(big_endian, 256 * byte(at) + byte(at + 1), byte(at) + 256 * byte(at + 1))

    # The header ends with the place of a directory: a count, then entries of a tag, a type, a count and a value.
    directory = short(tf.where(big_endian, 6, 4))
    entries = directory + 2 + _ENTRY_BYTES * tf.range(short(directory))
    # A value of type 3 has two bytes, and one of type 4 has four.
    values = short(entries + tf.where(big_endian & (short(entries + 2) == 4), 10, 8))
    stated = tf.boolean_mask(values, short(entries) == _ORIENTATION_TAG)
    digit = tf.maximum(_start_after(content, _UP_TO_XMP_ORIENTATION, "", 1) - ord("0"), 0)
    return tf.concat([stated, digit], axis=0)[0]


def _start_after(content: Any, pattern: str, kept: str, length: int) -> Any:
    """`length` bytes from where `pattern` ends, after what is `kept` of it. They are zeros if it is not found."""
    rest = tf.strings.regex_replace(content, pattern, kept, replace_global=False)
    rest = tf.where(tf.strings.length(rest) < tf.strings.length(content), rest, "")
    return tf.cast(tf.io.decode_raw(tf.strings.substr(rest, 0, length), tf.uint8, fixed_length=length), tf.int32)


def _upright(picture: Any, orientation: Any) -> Any:
    def among(*orientations: int) -> Any:
        return tf.reduce_any(orientation == orientations)

    turned = tf.cond(among(5, 6, 7, 8), lambda: tf.transpose(picture, (1, 0, 2)), lambda: picture)
    return tf.reverse(turned, tf.boolean_mask([0, 1], [among(3, 4, 7, 8), among(2, 3, 6, 7)]))
