"""The cache of prepared photos. Entries are named by content and settings, so none can be stale."""

import hashlib
import os
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
import platformdirs
from filelock import FileLock
from safetensors import SafetensorError, safe_open
from safetensors.numpy import load_file, save

from plant_models.data.cache_seals import files_of, is_whole, read_seal, unchanged_files, write_seal
from plant_models.files import EARLIER, PARTIAL, atomic, files_under, final_name, remove_files
from plant_models.outputs import set_aside

Arrays = dict[str, np.ndarray]

SECTIONS = ("prepared", "features", "networks", "digests", "copies", "borders", "unpacked", "sample", "weights")
# The folder may hold the user's own files too, so ours are known by their names.
_KEY = r"[0-9a-f]{20}(\.(npy|npz|json|csv|tflite|safetensors))?"
_FOLDER_NAMES = {"unpacked": r"[0-9a-f]{20}|[0-9a-f]{64}(-utf8)?", "sample": r"\d+"}
_UNFINISHED = re.compile(rf"({re.escape(PARTIAL)}|{re.escape(EARLIER)})[0-9a-f]{{10}}(\.\w+)?")
_STORED_ARRAYS = re.compile(r"[0-9a-f]{64}\.safetensors")
_SAMPLE_FILE = re.compile(r"(masks|photos/(healthy|multiple_diseases|rust|scab))/leaf_\d{5}\.(jpg|png)")


def cache_folder() -> Path:
    return Path(os.environ.get("PLANT_MODELS_CACHE") or platformdirs.user_cache_dir("plant-models")).absolute()


def cache_sizes() -> dict[str, int]:
    """The bytes held by each section."""
    return {
        section: sum((cache_folder() / name).stat().st_size for name in _own_files(section)) for section in SECTIONS
    }


def clear_cache() -> None:
    remove_files(cache_folder(), [name for section in SECTIONS for name in _own_files(section)])
    for section in SECTIONS:
        with suppress(OSError):
            (cache_folder() / section).rmdir()


def _own_files(section: str) -> Iterator[str]:
    """The files of a section that we wrote and nobody has edited, relative to the cache."""
    names = re.compile(rf"({_FOLDER_NAMES.get(section, _KEY)})(\.lock|\.seal|-earlier)?")
    for path in (cache_folder() / section).glob("*"):
        if (names.fullmatch(final_name(path.name)) or _UNFINISHED.fullmatch(path.name)) and not path.is_symlink():
            yield from (Path(section, path.name, file).as_posix() for file in _own_part(path, section))


def _own_part(path: Path, section: str) -> list[str]:
    files = files_of(path)
    if path.suffix == ".seal" and (entry := path.with_suffix("")).is_dir():
        # It stays with any files of the user's in its entry, since only it shows that they are not ours.
        return files if _own_part(entry, section) == files_of(entry) else []
    if path.suffix or path.name.startswith((PARTIAL, EARLIER)):  # one file, or what a killed writer left
        return files
    if (seal := read_seal(path)) is not None:
        return unchanged_files(path, seal)
    if section == "unpacked":  # by release 0.3, which wrote no seals
        return files
    if section == "sample":
        return [file for file in files if _SAMPLE_FILE.fullmatch(file)]
    return [file for file in files if _STORED_ARRAYS.fullmatch(final_name(Path(file).name))]


def key_of(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:20]


def build_once(name: str, build: Callable[[Path], object]) -> Path:
    """The cached file or folder `name`, which `build` writes if it is missing or damaged, while others wait."""
    path = cache_folder() / name
    if not is_whole(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{path}.lock"):
            if not is_whole(path):
                # Windows allows a path 260 characters, and the names in a user's zip need most of them.
                with atomic(path, short=True) as partial:
                    build(partial)
                    if added := sorted(set(files_under(path)) - set(files_under(partial))):
                        set_aside(path, added, path.parent)
                write_seal(path)
    return path


class ArrayCache:
    """Arrays for each photo under one set of settings: a safetensors file a photo, read when it is needed."""

    def __init__(self, section: str, *settings: object) -> None:
        self.folder = cache_folder() / section / key_of(*settings)

    def _file(self, digest: str) -> str:
        return f"{self.folder}/{digest[:2]}/{digest}.safetensors"

    def __contains__(self, digest: str) -> bool:
        try:
            with safe_open(self._file(digest), "numpy") as file:
                # Opening checks the length, which is all that can be checked of an entry from release 0.3.
                stored = (file.metadata() or {}).get("checksum")
                return stored is None or stored == _checksum({name: file.get_tensor(name) for name in file.keys()})  # noqa: SIM118
        except FileNotFoundError, SafetensorError:
            return False

    def __getitem__(self, digest: str) -> Arrays:
        return load_file(self._file(digest))

    def __setitem__(self, digest: str, arrays: Arrays) -> None:
        arrays = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
        with atomic(Path(self._file(digest))) as partial:
            partial.write_bytes(save(arrays, {"checksum": _checksum(arrays)}))

    def read(self, digest: str, name: str) -> np.ndarray:
        with safe_open(self._file(digest), "numpy") as file:
            return file.get_tensor(name)

    def read_into(self, digest: str, out: np.ndarray) -> None:
        """For an entry of one array like `out`. Its bytes end the file, and go straight to their place."""
        with open(self._file(digest), "rb") as file:
            file.seek(-out.nbytes, os.SEEK_END)
            file.readinto(out.data)


def _checksum(arrays: Arrays) -> str:
    return key_of(
        [(name, array.dtype.name, array.shape, zlib.crc32(array.data)) for name, array in sorted(arrays.items())]
    )
