"""The cache of prepared photos. Entries are named by content and settings, so none can be stale."""

import hashlib
import os
from collections.abc import Callable
from pathlib import Path

import numpy as np
import platformdirs
from filelock import FileLock
from safetensors import SafetensorError, safe_open
from safetensors.numpy import load_file, save

from plant_models.files import atomic, remove

Arrays = dict[str, np.ndarray]

SECTIONS = ("prepared", "features", "networks", "digests", "copies", "borders", "unpacked", "sample", "weights")


def cache_folder() -> Path:
    return Path(os.environ.get("PLANT_MODELS_CACHE") or platformdirs.user_cache_dir("plant-models")).absolute()


def cache_sizes() -> dict[str, int]:
    """The bytes held by each section."""
    return {
        section: sum(file.stat().st_size for file in (cache_folder() / section).rglob("*") if file.is_file())
        for section in SECTIONS
    }


def clear_cache() -> None:
    # Only our own sections: the folder may be one that the user keeps other things in.
    for section in SECTIONS:
        remove(cache_folder() / section)


def key_of(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:20]


def build_once(name: str, build: Callable[[Path], object]) -> Path:
    """The cached file or folder `name`, which `build` writes on first use while other processes wait."""
    path = cache_folder() / name
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{path}.lock"):
            if not path.exists():
                with atomic(path) as partial:
                    build(partial)
    return path


class Store:
    """Arrays for each photo under one set of settings: a safetensors file a photo, read when it is needed."""

    def __init__(self, section: str, *settings: object) -> None:
        self.folder = cache_folder() / section / key_of(*settings)

    def _file(self, digest: str) -> str:
        return f"{self.folder}/{digest[:2]}/{digest}.safetensors"

    def __contains__(self, digest: str) -> bool:
        try:
            # Opening checks the length too, so an entry that a power cut left short is made again.
            with safe_open(self._file(digest), "numpy"):
                return True
        except (FileNotFoundError, SafetensorError):
            return False

    def __getitem__(self, digest: str) -> Arrays:
        return load_file(self._file(digest))

    def __setitem__(self, digest: str, arrays: Arrays) -> None:
        with atomic(Path(self._file(digest))) as partial:
            partial.write_bytes(save({name: np.ascontiguousarray(array) for name, array in arrays.items()}))

    def read(self, digest: str, name: str) -> np.ndarray:
        with safe_open(self._file(digest), "numpy") as file:
            return file.get_tensor(name)
