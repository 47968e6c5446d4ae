"""Naming files by their content, without reading again those that have not changed."""

import json
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from plant_models.data.cache import cache_folder, key_of
from plant_models.files import file_digest, write_json
from plant_models.parallel import parallel_map

# A file changed this recently could change again within its timestamp's resolution.
_SETTLING_NANOSECONDS = 3 * 10**9


def file_digests(root: Path, paths: Sequence[str]) -> list[str]:
    """Each file's SHA-256, or "" where it cannot be read. A file is read again only when it has changed."""
    memo_file = cache_folder() / "digests" / f"{key_of(str(root))}.json"
    known: dict[str, str] = {}
    with suppress(FileNotFoundError, ValueError, KeyError, TypeError):
        stored = json.loads(memo_file.read_bytes())
        if stored["check"] == key_of(stored["digests"]):
            known = stored["digests"]
    memo = {}

    def digest(path: str) -> str:
        try:
            status = (root / path).stat()
            state = key_of(path, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
            settled = time.time_ns() - max(status.st_ctime_ns, status.st_mtime_ns) > _SETTLING_NANOSECONDS
            found = known.get(state) or file_digest(root / path)
        except OSError:
            return ""
        if settled:
            memo[state] = found
        return found

    digests = list(parallel_map(digest, paths))
    if memo.keys() - known.keys():
        write_json(memo_file, {"digests": memo, "check": key_of(memo)})
    return digests
