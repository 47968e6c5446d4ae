"""What is known about a public data set, and how to read it from the user's data folder."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Unpack

from data_prep import archives
from data_prep.downloads import Download
from plant_models import PlantModelsError
from plant_models.data.sources import Source, read_source
from plant_models.settings import DataOptions


class DataMissing(PlantModelsError):
    """The data set has not been downloaded."""


@dataclass(frozen=True)
class DataSet:
    name: str
    citation: str
    licence: str
    origin: str  # where a person gets it
    photos: int | None = None  # in the whole set, as published
    classes: int | None = None
    download: Download | None = None  # only where the source is certain
    add_zip: archives.AddZip = archives.add_zip  # for a folder of zips
    read: Callable[..., Source] = read_source  # takes the folder and data options
    part_of: str | None = None  # the data set whose folder holds it
    same_download_as: str | None = None  # the data set whose folder serves, unless this one has its own
    published: Mapping[str, float] = field(default_factory=dict)  # accuracy % in each model's paper, on this very set
    caveat: str = ""

    def folder(self, data: Path) -> Path:
        if self.same_download_as and not is_filled(data / self.name):
            return data / self.same_download_as
        return data / (self.part_of or self.name)

    def source(self, data: Path, **options: Unpack[DataOptions]) -> Source:
        folder = self.folder(data)
        if not is_filled(folder):
            command = f"make data-{self.name}" + ("" if data == Path("data") else f" DATA={data}")
            how = f"run `{command}`, or download it" if self.download else "download it"
            raise DataMissing(
                f"There is no {self.name} data in {folder}. It comes from {self.origin}. "
                f"To get it, {how} and run `{command} ARCHIVE=the-file.zip`."
            )
        return replace(self.read(folder, **options), name=self.name)


def is_filled(folder: Path) -> bool:
    return folder.exists() and any(folder.iterdir())


def find_inside(folder: Path, name: str) -> Path | None:
    """The shallowest file or folder called `name`: archives wrap their contents in various ways."""
    return next((found for depth in range(4) for found in sorted(folder.glob("*/" * depth + name))), None)
