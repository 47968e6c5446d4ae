"""The list of files and digests beside a cache entry, which tells a whole entry from a damaged one."""

import json
from contextlib import suppress
from pathlib import Path

from plant_models.files import file_digest, files_under, write_json

# For each file, its digest and the state in which it had that digest. An entry that is one file lists ".".
Seal = dict[str, tuple[str, str]]


def seal_file(entry: Path) -> Path:
    return entry.with_name(f"{entry.name}.seal")


def write_seal(entry: Path) -> None:
    write_json(seal_file(entry), {name: (file_digest(entry / name), _state(entry / name)) for name in files_of(entry)})


def read_seal(entry: Path) -> Seal | None:
    with suppress(OSError, ValueError, TypeError, AttributeError):
        return {name: (digest, state) for name, (digest, state) in json.loads(seal_file(entry).read_bytes()).items()}
    return None


def unchanged_files(entry: Path, seal: Seal) -> list[str]:
    """A file is read only if it was touched, so a large unpacked zip is checked quickly."""
    return [
        name
        for name in files_of(entry)
        if name in seal and (_state(entry / name) == seal[name][1] or file_digest(entry / name) == seal[name][0])
    ]


def is_whole(entry: Path) -> bool:
    seal = read_seal(entry)
    with suppress(FileNotFoundError):  # another process is replacing it
        if seal is not None and entry.exists():
            # A file browser's hidden files do no harm.
            added = [name for name in files_of(entry) if name not in seal and not Path(name).name.startswith(".")]
            return not added and len(unchanged_files(entry, seal)) == len(seal)
    return False


def files_of(entry: Path) -> list[str]:
    return ["."] if entry.is_file() else files_under(entry)


def _state(file: Path) -> str:
    status = file.stat()
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
