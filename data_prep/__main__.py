"""`make data-NAME`: getting a public data set."""

from pathlib import Path

import typer
from filelock import FileLock

from data_prep.archives import unpack
from data_prep.catalogue import DEFAULT_FOLDER, DataFolder, data_set_named
from data_prep.data_set import DataSet, is_filled
from plant_models import PlantModelsError, cli
from plant_models.data.photo_files import photos_under
from plant_models.files import atomic, partial_files, remove


def get(name: str, data: DataFolder = None, archive: Path | None = None) -> None:
    """Download a data set, or unpack the user's own copy, and check its counts."""
    data_set, data = data_set_named(name), data or DEFAULT_FOLDER
    folder = data_set.folder(data)
    if is_filled(folder):
        print(f"{folder} is there already, and is left as it is.")
    elif archive or data_set.download:
        print(f"Getting {name} from {archive or data_set.origin}", flush=True)
        _fill(folder, data_set, archive and archive.expanduser())
    labels = data_set.source(data).table["label"]
    print(_count(len(labels), "photos", data_set.photos))
    print(_count(labels.str.split("+").explode().nunique(), "classes", data_set.classes))
    print(f"Cite: {data_set.citation}\nLicence: {data_set.licence}")
    if data_set.caveat:
        print(data_set.caveat)


def _fill(folder: Path, data_set: DataSet, archive: Path | None) -> None:
    downloads = folder.parent / ".downloads" / folder.name
    downloads.parent.mkdir(parents=True, exist_ok=True)
    # Several names share a folder, and `make -j` may ask for them at once.
    with FileLock(f"{downloads}.lock"):
        if is_filled(folder):
            return
        for left_by_a_killed_command in partial_files(folder.parent, [folder.name]):
            remove(left_by_a_killed_command)
        with atomic(folder) as partial:
            if archive:
                unpack(archive, partial, data_set.add_zip)
            elif data_set.download:
                downloads.mkdir(exist_ok=True)
                data_set.download(downloads, partial)
            if not any(photos_under(partial)):
                raise PlantModelsError(
                    f"No photos of {data_set.name} were found in {archive or 'the download'}. "
                    f"Give as ARCHIVE what you downloaded from {data_set.origin}."
                )
        if not (archive and archive.resolve().is_relative_to(downloads.resolve())):
            remove(downloads)


def _count(found: int, what: str, published: int | None) -> str:
    if published is None:
        return f"{found:,} {what}"
    return f"{found:,} {what}, " + ("as published" if found == published else f"but {published:,} are published")


if __name__ == "__main__":
    cli.run_command(lambda: typer.run(get))
