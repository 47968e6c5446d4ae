"""Pretrained weights from the Hugging Face Hub, at a pinned revision."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open

from plant_models.console import log
from plant_models.data.cache import build_once, cache_folder, key_of
from plant_models.errors import WeightsUnavailable

_FILE = "model.safetensors"
_RETRIES = 3
# No request asks for more, so a broken connection costs little.
_CHUNK_BYTES = 32 * 2**20


def weights_file(repository: str, revision: str, names: Sequence[str]) -> Path:
    """A safetensors file that holds at least the tensors `names`.

    It is the whole file where Hugging Face's cache has it. Otherwise only those tensors are downloaded into our own
    cache: PlantXViT needs 1 MB of VGG16's 553.
    """
    from huggingface_hub import try_to_load_from_cache

    names = sorted(set(names))
    whole = try_to_load_from_cache(repository, _FILE, revision=revision)
    if isinstance(whole, str) and _holds(Path(whole), names):
        return Path(whole)
    try:
        entry = f"weights/{key_of(repository, revision, names)}.safetensors"
        return build_once(entry, lambda out: _download(repository, revision, names, out))
    except WeightsUnavailable:
        # Release 0.3 did not note the revision, so what it fetched serves only when nothing else does.
        if _holds(unpinned := cache_folder() / f"weights/{key_of(repository, names)}.safetensors", names):
            return unpinned
        raise


def other_ways(repository: str, revision: str) -> str:
    return (
        f"Download https://huggingface.co/{repository}/resolve/{revision}/{_FILE} and pass it as --weights FILE, "
        "or start from random weights, which is less accurate, with --weights random."
    )


def _holds(file: Path, names: list[str]) -> bool:
    try:
        with safe_open(file, "numpy") as tensors:
            return set(names) <= set(tensors.keys())
    except OSError, SafetensorError:
        return False


def _download(repository: str, revision: str, names: list[str], out: Path) -> None:
    """Writes a new header, then copies the tensors' bytes, whatever their type."""

    def read(start: int, stop: int) -> bytes:
        try:
            return _read_range(repository, revision, start, stop)
        except (
            Exception
        ) as error:  # the hub's HTTP client has an error family of its own, which changes between releases
            raise unavailable(error) from None

    def unavailable(cause: object) -> WeightsUnavailable:
        return WeightsUnavailable(
            f"The pretrained weights cannot be fetched ({cause}). {other_ways(repository, revision)}"
        )

    log.info(f"Fetching pretrained weights from {repository}")
    body = 8 + int.from_bytes(read(0, 8), "little")
    try:
        header, ranges = _subset(json.loads(read(8, min(body, _CHUNK_BYTES))), names)
    except (ValueError, KeyError, TypeError) as error:
        raise unavailable(f"the file is not the expected one: {error!r}") from None
    encoded = json.dumps(header).encode()
    encoded += b" " * (-len(encoded) % 8)
    with out.open("wb") as file:
        file.write(len(encoded).to_bytes(8, "little") + encoded)
        for first, last in ranges:
            for start in range(first, last, _CHUNK_BYTES):
                file.write(read(body + start, body + min(start + _CHUNK_BYTES, last)))


def _subset(header: dict[str, Any], names: list[str]) -> tuple[dict[str, Any], list[list[int]]]:
    """The header of a file with only `names`, and the ranges of bytes that hold them, with neighbours joined."""
    subset, size = {}, 0
    ranges: list[list[int]] = []
    for name in sorted(names, key=lambda name: header[name]["data_offsets"]):
        start, stop = header[name]["data_offsets"]
        subset[name] = header[name] | {"data_offsets": [size, size + stop - start]}
        size += stop - start
        if ranges and ranges[-1][1] == start:
            ranges[-1][1] = stop
        else:
            ranges.append([start, stop])
    return subset, ranges


def _read_range(repository: str, revision: str, start: int, stop: int) -> bytes:
    """Through the hub's own client, which knows the endpoint, the token and offline mode."""
    from huggingface_hub import constants, hf_hub_url
    from huggingface_hub.utils import build_hf_headers, hf_raise_for_status, http_backoff, http_stream_backoff

    url = hf_hub_url(repository, _FILE, revision=revision)
    request: dict[str, Any] = {
        "headers": build_hf_headers() | {"Range": f"bytes={start}-{stop - 1}"},
        "follow_redirects": True,
        "timeout": constants.HF_HUB_DOWNLOAD_TIMEOUT,
        "max_retries": _RETRIES,
    }
    if start:
        response = http_backoff("GET", url, **request)
        hf_raise_for_status(response)
    else:
        # The first request is streamed, so that a server which ignores ranges does not send the whole file.
        with http_stream_backoff("GET", url, **request) as response:
            hf_raise_for_status(response)
            if response.status_code == 206:
                response.read()
    if response.status_code != 206 or len(response.content) != stop - start:
        raise OSError("the server did not send the part of the file that was asked for")
    return response.content
