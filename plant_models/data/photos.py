"""Reading a photo. Training and prediction both read through `read_photo`."""

import warnings
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from plant_models.data.photo_files import HEIC_SUFFIXES
from plant_models.errors import UnreadablePhoto

MAX_PIXELS = 250_000_000


def read_photo(path: Path, needed: int | None = None) -> Image.Image:
    """The upright RGB picture in a file.

    With `needed`, a large JPEG is decoded at a reduced scale that still leaves one and a half times
    that many pixels each way, which is several times faster.
    """
    _set_up_pillow()
    try:
        with Image.open(path) as image:
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            # On HEIC, `draft` would swap in the embedded thumbnail.
            if needed and image.format in ("JPEG", "MPO"):
                image.draft(None, (needed * 3 // 2,) * 2)
            ImageOps.exif_transpose(image, in_place=True)
            return _as_rgb(image)
    except Image.DecompressionBombError:
        cause = f"it has over {MAX_PIXELS // 10**6} megapixels; save a smaller copy"
    except UnidentifiedImageError:
        cause = _why_unidentified(path)
    except (OSError, ValueError, SyntaxError, EOFError) as error:
        cause = getattr(error, "strerror", None) or f"it is damaged or cut short ({error}); copy it again"
    raise UnreadablePhoto(f"{path}: {cause}")


@cache
def _set_up_pillow() -> None:
    # Pillow's own limit would refuse 200-megapixel phone photos.
    Image.MAX_IMAGE_PIXELS = MAX_PIXELS
    warnings.simplefilter("ignore", Image.DecompressionBombWarning)
    if find_spec("pillow_heif"):
        import pillow_heif

        pillow_heif.register_heif_opener()


def _why_unidentified(path: Path) -> str:
    if path.stat().st_size == 0:
        return "the file is empty; copy it again"
    if path.suffix.lower() in HEIC_SUFFIXES and not find_spec("pillow_heif"):
        return 'HEIC needs the heic extra: pip install ".[heic]" in the plant-models folder'
    return "it is not a picture (a web page saved under a photo's name?); download or export it again"


def _as_rgb(image: Image.Image) -> Image.Image:
    if image.mode == "F":
        raise UnreadablePhoto(f"{image.filename}: floating-point pixels have no set range; save it with 8 or 16 bits")  # type: ignore[attr-defined]
    if image.mode.startswith("I"):
        # `convert` would clip 16-bit grey to white.
        image = Image.fromarray((np.asarray(image).clip(0, 65535) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")
