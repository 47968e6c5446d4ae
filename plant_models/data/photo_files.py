"""Which files on a disk are photos."""

import os
from collections.abc import Iterator
from pathlib import Path

HEIC_SUFFIXES = {".heic", ".heif"}
PHOTO_SUFFIXES = HEIC_SUFFIXES | {
    ".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".tif", ".tiff", ".webp", ".bmp", ".avif", ".gif",
}  # fmt: skip


def is_hidden(name: str) -> bool:
    """Whether a file or folder was left by an operating system or an editor."""
    return name.startswith(".") or name in ("__MACOSX", "@eaDir", "$RECYCLE.BIN")


def is_photo(name: str) -> bool:
    return os.path.splitext(name)[1].lower() in PHOTO_SUFFIXES and not is_hidden(name)


def photos_under(folder: Path, _above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """Every photo below `folder`, in name order. Links are followed, but never in a circle."""
    real = folder.resolve()
    if real in _above:
        return
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        if entry.is_dir():
            if not is_hidden(entry.name):
                yield from photos_under(Path(entry.path), (*_above, real))
        elif is_photo(entry.name):
            yield Path(entry.path)
