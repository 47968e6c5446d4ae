"""Which files on a disk are photos."""

import os
from collections.abc import Iterator
from pathlib import Path

from plant_models.data.cache import cache_folder
from plant_models.outputs import is_output_folder, own_files

HEIC_SUFFIXES = {".heic", ".heif"}
PHOTO_SUFFIXES = HEIC_SUFFIXES | {
    ".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".tif", ".tiff", ".webp", ".bmp", ".avif", ".gif",
}  # fmt: skip
# It lies beside the folders of guesses that `predict --review` makes.
GUESSES_NOTE = "THESE ARE ONLY GUESSES.txt"


def is_hidden(name: str) -> bool:
    """Whether a file or folder was left by an operating system or an editor."""
    return name.startswith(".") or name in ("__MACOSX", "@eaDir", "$RECYCLE.BIN")


def is_photo(name: str) -> bool:
    return os.path.splitext(name)[1].lower() in PHOTO_SUFFIXES and not is_hidden(name)


def photos_under(folder: Path, _above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """Every photo below `folder` in name order, but none of our own pictures or guesses.

    Links are followed, never in a circle.
    """
    real = folder.resolve()
    if real in _above or is_output_folder(folder) or (folder / GUESSES_NOTE).exists():
        return
    ours = own_files(folder) | ({"sample", "unpacked"} if real == cache_folder().resolve() else set())
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        if entry.name in ours:
            continue
        if entry.is_dir():
            if not is_hidden(entry.name):
                yield from photos_under(Path(entry.path), (*_above, real))
        elif is_photo(entry.name):
            yield Path(entry.path)
