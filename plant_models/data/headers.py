"""What the name of a column, a file or a folder says about its contents."""

import re
import unicodedata
from functools import lru_cache

_PARTS = {
    "train": "train", "training": "train", "val": "val", "valid": "val", "validation": "val", "dev": "val",
    "test": "test", "testing": "test",
}  # fmt: skip
_PART_FILLER = {"set", "data", "dataset", "split", "images", "imgs", "photos", "labels", "list", "annotations"}
_PHOTO = "(image|img|photo|picture|pic|foto|imagen|imagem|bild|file|filename|fname|path)s?"
_PHOTO_HEADER = rf"(\w+ )?{_PHOTO}( ?(id|name|path|file|filename|url|no|number))*"


def words(header: str) -> str:
    """`plant id` for `Plant_ID`, `plantId`, Epicollect's `3_Plant_ID` and KoboToolbox's `visit/plant_id`."""
    name = unicodedata.normalize("NFKC", header).rpartition("/")[2]
    name = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", re.sub(r"^\d+_", "", name))
    return " ".join(re.findall(r"[^\W_]+", name.replace("#", " number ").casefold()))


def is_called(header: str, pattern: str) -> bool:
    """Whether a header's words match, with or without the `section-` that ODK puts before them."""
    return any(re.fullmatch(pattern, words(name)) for name in (header, header.partition("-")[2]) if name)


def is_photo_header(header: str) -> bool:
    return is_called(header, _PHOTO_HEADER)


@lru_cache(4096)
def part_named(name: str) -> str:
    """`train`, `val` or `test` for a name such as `Training`, `valid` or `test_images`; otherwise nothing."""
    return _PARTS.get(" ".join(word for word in words(name).split() if word not in _PART_FILLER), "")
