"""Reading a photo. Training and prediction both read through `read_photo`."""

import struct
import threading
import warnings
from contextlib import closing, nullcontext
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageFile, UnidentifiedImageError

from plant_models.console import log
from plant_models.data.photo_files import HEIC_SUFFIXES
from plant_models.errors import UnreadablePhoto

MAX_PIXELS = 250_000_000
# Larger pictures are decoded one at a time, and reduced at once: the largest takes a gigabyte.
LARGE_PIXELS = 30_000_000
_decoding_large = threading.Lock()
_SENSOR_BITS = (8, 10, 12, 14, 16)
_TURNS = {
    "2": Image.Transpose.FLIP_LEFT_RIGHT, "3": Image.Transpose.ROTATE_180, "4": Image.Transpose.FLIP_TOP_BOTTOM,
    "5": Image.Transpose.TRANSPOSE, "6": Image.Transpose.ROTATE_270, "7": Image.Transpose.TRANSVERSE,
    "8": Image.Transpose.ROTATE_90,
}  # fmt: skip


def read_photo(path: Path, needed: int | None = None) -> Image.Image:
    """The upright RGB picture in a file.

    With `needed`, a large JPEG is decoded at a reduced scale that still leaves one and a half times
    that many pixels each way, which is several times faster. A very large picture of any format is reduced too.
    """
    try:
        with Image.open(path, formats=_pillow_formats()) as image:
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            # On HEIC, `draft` would swap in the embedded thumbnail.
            if needed and image.format in ("JPEG", "MPO"):
                image.draft(None, (needed * 3 // 2,) * 2)
            large = image.width * image.height > LARGE_PIXELS
            with _decoding_large if large else nullcontext(), closing(image):
                if large:
                    # Ask for the picture's four bytes a pixel and one to spare. If it took the very last of the
                    # memory, a library on another thread would end the process.
                    np.empty((image.height, image.width, 5), np.uint8)
                return _decoded(image, path, max(min(image.size) // (4 * needed), 1) if large and needed else 1)
    except Image.DecompressionBombError:
        cause = f"it has over {MAX_PIXELS // 10**6} megapixels; save a smaller copy"
    except MemoryError:
        cause = "there is not enough memory to read it; save a smaller copy, or a JPEG"
    except UnidentifiedImageError:
        cause = _why_unidentified(path)
    except (OSError, ValueError, SyntaxError, EOFError, TypeError, struct.error) as error:
        cause = getattr(error, "strerror", None) or f"it is damaged or cut short ({error}); copy it again"
    raise UnreadablePhoto(f"{path}: {cause}")


@cache
def _pillow_formats() -> list[str]:
    """Sets Pillow up. It would hand PostScript, whatever the file's name, to another program to run."""
    # Pillow's own limit would refuse 200-megapixel phone photos.
    Image.MAX_IMAGE_PIXELS = MAX_PIXELS
    warnings.simplefilter("ignore", Image.DecompressionBombWarning)
    if find_spec("pillow_heif"):
        import pillow_heif

        pillow_heif.register_heif_opener()
    Image.init()
    return [name for name in Image.ID if name != "EPS"]


def _why_unidentified(path: Path) -> str:
    if path.stat().st_size == 0:
        return "the file is empty; copy it again"
    if path.suffix.lower() in HEIC_SUFFIXES and not find_spec("pillow_heif"):
        return 'HEIC needs the heic extra: pip install ".[heic]" in the plant-models folder'
    if path.suffix.lower() in (".tif", ".tiff"):
        return "it is not a picture, or a kind of TIFF that cannot be read; save it as RGB with 8 or 16 bits"
    return "it is not a picture (a web page saved under a photo's name?); download or export it again"


def _decoded(image: ImageFile.ImageFile, path: Path, reduction: int) -> Image.Image:
    if image.mode == "F":
        raise UnreadablePhoto(f"{path}: floating-point pixels have no set range; save it with 8 or 16 bits")
    tags = getattr(image, "tag_v2", {})
    deep_colour = image.mode in ("RGB", "RGBA") and (
        16 in tags.get(ExifTags.Base.BitsPerSample, ()) or (image.format == "PNG" and ";16" in str(image.tile))
    )
    # Pillow and OpenCV both garble 16-bit colours that are stored a plane at a time.
    planes = deep_colour and tags.get(ExifTags.Base.PlanarConfiguration) == 2
    if not planes:
        image.load()
    turn = _turn(image)  # after loading, which turns a TIFF by itself
    picture: Image.Image = image
    if planes:
        import tifffile

        picture = _as_8_bits(np.moveaxis(tifffile.imread(path, key=0)[:3], 0, -1), path)
    elif image.mode.startswith("I"):
        # `convert` would clip 16-bit grey to white.
        picture = _as_8_bits(np.asarray(image), path)
    elif deep_colour and np.max(image.getextrema()[:3]) < 64:
        # Pillow keeps each sample's upper byte, which leaves a 12-bit camera 16 shades.
        image.close()
        picture = _as_8_bits(_deep_colours(path), path)
    picture = _as_rgb(picture) if reduction == 1 else _reduced(picture, reduction)
    return picture if turn is None else picture.transpose(turn)


def _turn(image: Image.Image) -> Image.Transpose | None:
    """What sets the picture upright. `exif_transpose` writes all the tags again, and fails on any odd one."""
    try:
        return _TURNS.get(str(image.getexif().get(ExifTags.Base.Orientation)))
    except SyntaxError, ValueError, TypeError, struct.error:
        return None


def _deep_colours(path: Path) -> np.ndarray:
    import cv2

    try:
        samples = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED)
    except cv2.error:
        samples = None
    if samples is None:
        raise UnreadablePhoto(f"{path}: its 16-bit colours cannot be read; save it with 8 bits")
    return samples[..., 2::-1]


def _as_8_bits(samples: np.ndarray, path: Path) -> Image.Image:
    """Scales by the fewest bits of a usual sensor that hold the brightest sample."""
    brightest = int(samples.max())
    bits = next((bits for bits in _SENSOR_BITS if brightest < 2**bits), 16)
    if bits < 16:
        _tell_of_scaling(path.parent, bits)
    if samples.dtype.kind == "i":
        samples = samples.clip(0, 65535)
    return Image.fromarray(np.right_shift(samples, bits - 8, out=np.empty(samples.shape, np.uint8), casting="unsafe"))


@cache
def _tell_of_scaling(folder: Path, bits: int) -> None:
    log.warning(f"{folder}: photos that use only {bits} of their 16 bits are scaled to full brightness.")


def _reduced(image: Image.Image, factor: int) -> Image.Image:
    """A strip at a time, so that no second picture of the full size is made."""
    small = Image.new("RGB", (-(-image.width // factor), -(-image.height // factor)))
    for top in range(0, image.height, step := 32 * factor):
        strip = image.crop((0, top, image.width, min(top + step, image.height)))
        small.paste(_as_rgb(strip).reduce(factor), (0, top // factor))
    return small


def _as_rgb(image: Image.Image) -> Image.Image:
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")
