"""Downloads that are checked, show their progress, and go on from where they broke off."""

import hashlib
import math
import os
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from http import HTTPStatus
from pathlib import Path

import requests

from data_prep.archives import AddZip, add_zip, add_zips, unpack
from plant_models import PlantModelsError
from plant_models.console import log, track

# Takes the folder in which downloads outlast a failure, and the new folder to fill.
Download = Callable[[Path, Path], None]

_WAITS = (2, 5, 15, 60)  # seconds before each further try
_TIMEOUT = 60
_MEGABYTE = 10**6
_BROKEN_CONNECTION = (requests.ConnectionError, requests.Timeout, requests.exceptions.ChunkedEncodingError)
_PASSING_STATUSES = (408, 429, 500, 502, 503, 504)
BY_HAND = "download it yourself and give it as ARCHIVE"


@dataclass(frozen=True)
class RemoteFile:
    name: str
    url: str
    checksum: str
    algorithm: str = "sha256"

    def matches(self, file: Path) -> bool:
        with file.open("rb") as content:
            return hashlib.file_digest(content, self.algorithm).hexdigest() == self.checksum.lower()


def zips(files: Sequence[RemoteFile], add: AddZip = add_zip) -> Download:
    def download(downloads: Path, folder: Path) -> None:
        for number, remote in enumerate(files, 1):
            log.info(f"Downloading {remote.name} ({number} of {len(files)})")
            fetch(remote, downloads / remote.name)
        add_zips([downloads / remote.name for remote in files], folder, add)

    return download


def kaggle(handle: str) -> Download:
    """`handle` is `owner/name` for a data set, and a bare name for a competition."""

    def download(downloads: Path, folder: Path) -> None:
        import kagglehub

        # kagglehub resumes a download in its cache, but not in an `output_dir`.
        os.environ["KAGGLEHUB_CACHE"] = str(downloads)
        get = kagglehub.dataset_download if "/" in handle else kagglehub.competition_download
        try:
            fetched = Path(_retrying(handle, partial(get, handle)))
        except (kagglehub.exceptions.UnauthenticatedError, requests.HTTPError) as error:
            raise PlantModelsError(
                f"Kaggle did not give {handle} ({error}). Log in as github.com/Kaggle/kagglehub describes and accept "
                f"the competition's rules, or {BY_HAND}."
            ) from None
        except (kagglehub.exceptions.DataCorruptionError, kagglehub.exceptions.BackendError, ValueError) as error:
            raise PlantModelsError(f"Kaggle did not give {handle} ({error}). Try again, or {BY_HAND}.") from None
        if fetched.is_relative_to(downloads):
            fetched.rename(folder)
        else:  # in Kaggle's and Colab's notebooks, the data is a mounted folder
            unpack(fetched, folder)

    return download


def fetch(remote: RemoteFile, file: Path) -> None:
    """Completes `file`, which may be missing, begun or whole."""
    if file.exists() and remote.matches(file):
        return
    _request(remote.url, partial(_append_rest, remote.url, file))
    if not remote.matches(file):
        file.unlink()
        raise PlantModelsError(
            f"What came from {remote.url} does not match its published checksum. Try again, or {BY_HAND}."
        )


def fetch_bytes(url: str) -> bytes:
    def get() -> bytes:
        response = requests.get(url, timeout=_TIMEOUT)
        response.raise_for_status()
        return response.content

    return _request(url, get)


def _append_rest(url: str, file: Path) -> None:
    start = file.stat().st_size if file.exists() else 0
    headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={start}-"} if start else {})
    with requests.get(url, headers=headers, stream=True, timeout=_TIMEOUT) as response:
        if start and response.status_code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
            return  # nothing is missing, so the checksum decides
        response.raise_for_status()
        chunks = response.iter_content(_MEGABYTE)
        if size := int(response.headers.get("Content-Length", 0)):
            chunks = track(chunks, "Megabytes", math.ceil(size / _MEGABYTE))
        # A server that ignores the range sends the whole file again.
        with file.open("ab" if response.status_code == HTTPStatus.PARTIAL_CONTENT else "wb") as content:
            content.writelines(chunks)


def _request[T](url: str, attempt: Callable[[], T]) -> T:
    try:
        return _retrying(url, attempt)
    except requests.RequestException as error:
        raise PlantModelsError(f"{url} cannot be fetched ({error}). It may have moved, so {BY_HAND}.") from None


def _retrying[T](what: str, attempt: Callable[[], T]) -> T:
    """Tries again after a broken connection or a busy server. A refusal is raised at once."""
    waits = list(_WAITS)
    while True:
        try:
            return attempt()
        except requests.RequestException as error:
            busy = error.response is not None and error.response.status_code in _PASSING_STATUSES
            if not (busy or isinstance(error, _BROKEN_CONNECTION)):
                raise
            if not waits:
                raise PlantModelsError(
                    f"{what} cannot be fetched ({error}). Run the same command again to go on from where it stopped, "
                    f"or {BY_HAND}."
                ) from None
            cause = "The server is busy" if busy else "The connection failed"
            log.warning(f"{cause}. Trying again in {waits[0]} seconds.")
            time.sleep(waits.pop(0))
