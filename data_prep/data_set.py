"""What is known about a public data set, and how to read it from the user's data folder."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from plant_models import PlantModelsError
from plant_models.data.sources import Source, read_source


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
    download: Callable[[Path], None] | None = None  # fills a folder; only where the source is certain
    read: Callable[[Path], Source] = read_source
    part_of: str | None = None  # the data set whose folder holds it
    published: Mapping[str, float] = field(default_factory=dict)  # accuracy % in each model's paper, on this very set

    def folder(self, data: Path) -> Path:
        return data / (self.part_of or self.name)

    def source(self, data: Path) -> Source:
        folder = self.folder(data)
        if not folder.is_dir() or not any(folder.iterdir()):
            command = f"make data-{self.name}" + ("" if data == Path("data") else f" DATA={data}")
            how = f"run `{command}`, or download it" if self.download else "download it"
            raise DataMissing(
                f"There is no {self.name} data in {folder}. It comes from {self.origin}. "
                f"To get it, {how} and run `{command} ARCHIVE=the-file.zip`."
            )
        return replace(self.read(folder), name=self.name)


def find_inside(folder: Path, name: str) -> Path | None:
    """The shallowest file or folder called `name`: archives wrap their contents in various ways."""
    return next((found for depth in range(4) for found in sorted(folder.glob("*/" * depth + name))), None)
