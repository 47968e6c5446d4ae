"""Filling a data set's folder from a zip, a tar file, a folder of zips or an unpacked folder."""

import filecmp
import shutil
import tarfile
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

from plant_models import PlantModelsError
from plant_models.console import log, track
from plant_models.data.headers import part_named
from plant_models.data.photo_files import is_hidden, is_photo, photos_under
from plant_models.data.sources import unzip
from plant_models.errors import some
from plant_models.files import files_under

AddZip = Callable[[Path, Path], None]  # adds one of several zips to a folder


def add_zip(archive: Path, folder: Path) -> None:
    """Zips add up. One gets a folder of its own name where only that name gives its photos' class or part."""
    with TemporaryDirectory(dir=folder, prefix=".") as scratch:
        unzip(archive, unpacked := Path(scratch))
        names = [child.name for child in unpacked.iterdir()]
        unmarked_part = part_named(archive.stem) and not any(map(part_named, names)) and any(photos_under(unpacked))
        target = folder / archive.stem if unmarked_part or any(map(is_photo, names)) else folder
        for name in files_under(unpacked):
            if not (target / name).exists():
                (target / name).parent.mkdir(parents=True, exist_ok=True)
                (unpacked / name).rename(target / name)
            elif not any(map(is_hidden, name.split("/"))) and not filecmp.cmp(unpacked / name, target / name, False):
                raise PlantModelsError(
                    f"{archive.name} holds {name}, and so does another of the files, with other contents. "
                    "Unpack them into one folder yourself, and give that as ARCHIVE."
                )


def add_zips(archives: list[Path], folder: Path, add: AddZip = add_zip) -> None:
    folder.mkdir(exist_ok=True)
    for archive in track(archives, "Unpacking", len(archives)):
        add(archive, folder)


def unpack(archive: Path, folder: Path, add: AddZip = add_zip) -> None:
    """Fills `folder` from the user's own copy, which is left as it is."""
    if not archive.exists():
        raise PlantModelsError(f"{archive} does not exist. Give a zip, a tar file or a folder as ARCHIVE.")
    if archive.is_dir():
        _copy_folder(archive, folder, add)
        return
    _extract(archive, folder)
    # Repositories send several zips as one zip of zips.
    if (inner := _zips_in(folder)) and not any(photos_under(folder)):
        add_zips(inner, folder, add)
        for file in inner:
            file.unlink()


def _zips_in(folder: Path) -> list[Path]:
    return [file for file in _files_in(folder) if file.suffix.lower() == ".zip"]


def _files_in(folder: Path) -> list[Path]:
    return [file for file in sorted(folder.iterdir()) if file.is_file() and not is_hidden(file.name)]


def _copy_folder(source: Path, folder: Path, add: AddZip) -> None:
    if folder.resolve().is_relative_to(source.resolve()):
        raise PlantModelsError(
            f"{source} holds the data folder itself. Move your download to a new folder, and give that as ARCHIVE."
        )
    zips = _zips_in(source)
    if zips and not any(photos_under(source)):
        folder.mkdir(exist_ok=True)
        for file in set(_files_in(source)) - set(zips):  # such as a table of labels
            shutil.copyfile(file, folder / file.name)
        add_zips(zips, folder, add)
        return
    if zips:
        log.warning(f"{source} holds photos already, so these are not unpacked: {some(file.name for file in zips)}.")
    shutil.copytree(source, folder, ignore=shutil.ignore_patterns("*.zip"), dirs_exist_ok=True)


def _extract(archive: Path, folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    if archive.suffix.lower() == ".zip":
        unzip(archive, folder)
    elif tarfile.is_tarfile(archive):
        try:
            with tarfile.open(archive) as members:
                members.extractall(folder, filter="data")
        except (tarfile.TarError, EOFError) as error:
            raise PlantModelsError(f"{archive} cannot be unpacked ({error}). Download it again.") from None
    else:
        raise PlantModelsError(f"{archive} is not a zip or a tar file. Unpack it, and give the folder as ARCHIVE.")
