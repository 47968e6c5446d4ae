"""Ways to fill a data set's folder: a checked download, Kaggle, or the user's own archive."""

import shutil
import tarfile
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

import pooch

from plant_models import PlantModelsError
from plant_models.data.sources import unzip


def unpack(archive: Path, folder: Path) -> None:
    """Fills `folder` from a zip, a tar file or another folder."""
    if archive.is_dir():
        shutil.copytree(archive, folder, dirs_exist_ok=True)
    elif archive.suffix.lower() == ".zip":
        unzip(archive, folder)
    elif tarfile.is_tarfile(archive):
        if not hasattr(tarfile, "data_filter"):
            raise PlantModelsError(
                f"Python before 3.11.4 cannot unpack {archive} safely. Unpack it, and give the folder as ARCHIVE."
            )
        try:
            with tarfile.open(archive) as members:
                members.extractall(folder, filter="data")
        except (tarfile.TarError, EOFError) as error:
            raise PlantModelsError(f"{archive} cannot be unpacked ({error}). Download it again.") from None
    else:
        raise PlantModelsError(f"{archive} is not a zip or a tar file. Unpack it, and give the folder as ARCHIVE.")


def fetch(url: str, file: Path, sha256: str | None = None) -> Path:
    pooch.get_logger().setLevel("WARNING")
    try:
        return Path(pooch.retrieve(url, sha256, file.name, file.parent, progressbar=False))
    except (OSError, ValueError) as error:
        raise PlantModelsError(
            f"{url} cannot be fetched ({error}). Download it yourself, and give it as ARCHIVE."
        ) from None


def zips(*urls: str, sha256: str | None = None, encoding: str = "utf-8") -> Callable[[Path], None]:
    def download(folder: Path) -> None:
        for url in urls:
            with TemporaryDirectory(dir=folder.parent) as scratch:
                unzip(fetch(url, Path(scratch, "download.zip"), sha256), folder, encoding)

    return download


def kaggle(handle: str) -> Callable[[Path], None]:
    """`handle` is `owner/name` for a data set, and a bare name for a competition."""

    def download(folder: Path) -> None:
        if not find_spec("kagglehub"):
            raise PlantModelsError('Kaggle downloads need the kaggle extra: pip install ".[kaggle]"')
        import kagglehub

        try:
            fetched = (kagglehub.dataset_download if "/" in handle else kagglehub.competition_download)(handle)
        except Exception as error:  # login, rules and network failures share no base class
            raise PlantModelsError(
                f"Kaggle did not give {handle} ({error}). Log in as github.com/Kaggle/kagglehub describes and accept "
                "the competition's rules, or download it yourself and give it as ARCHIVE."
            ) from None
        unpack(Path(fetched), folder)

    return download
