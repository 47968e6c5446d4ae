"""`make data-NAME`: getting a public data set."""

from pathlib import Path

import typer

from data_prep.catalogue import DEFAULT_FOLDER, DataFolder, data_set_named
from data_prep.downloads import unpack
from plant_models import cli
from plant_models.files import atomic


def get(name: str, data: DataFolder = None, archive: Path | None = None) -> None:
    """Download a data set, or unpack the user's own copy, and check its counts."""
    data_set, data = data_set_named(name), data or DEFAULT_FOLDER
    folder = data_set.folder(data)
    if folder.exists() and any(folder.iterdir()):
        print(f"{folder} is there already, and is left as it is.")
    elif archive or data_set.download:
        print(f"Getting {name} from {archive or data_set.origin}", flush=True)
        with atomic(folder) as partial:
            if archive:
                unpack(archive, partial)
            elif data_set.download:
                data_set.download(partial)
    table = data_set.source(data).table
    counts = {"photos": (len(table), data_set.photos), "classes": (table["label"].nunique(), data_set.classes)}
    for what, (found, published) in counts.items():
        verdict = (
            ""
            if published is None
            else ", as published"
            if found == published
            else f", but {published:,} are published"
        )
        print(f"{found:,} {what}{verdict}")
    print(f"Cite: {data_set.citation}\nLicence: {data_set.licence}")


if __name__ == "__main__":
    cli.run_command(lambda: typer.run(get))
