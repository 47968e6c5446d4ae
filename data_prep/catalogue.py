"""Every data set by name."""

from pathlib import Path
from typing import Annotated, Unpack

import typer

from data_prep import apple, beans, coffee, embrapa, maize, plantvillage, potato, rice, sugarcane
from data_prep.data_set import DataSet
from plant_models import PlantModelsError
from plant_models.data.sources import Source, read_source
from plant_models.settings import SAMPLE, DataOptions

DEFAULT_FOLDER = Path("data")
DataFolder = Annotated[Path | None, typer.Option(help="The folder that holds the data sets. Default: data.")]
DATA_SETS = {
    data_set.name: data_set
    for module in (apple, beans, coffee, embrapa, maize, plantvillage, potato, rice, sugarcane)
    for data_set in module.DATA_SETS
}


def data_set_named(name: str) -> DataSet:
    if name not in DATA_SETS:
        raise PlantModelsError(f"There is no data set {name!r}. Choose from {', '.join([SAMPLE, *DATA_SETS])}.")
    return DATA_SETS[name]


def source_named(name: str, data: Path | None, **options: Unpack[DataOptions]) -> Source:
    """A data set of the catalogue, `sample`, or a folder of the user's own inside `data`."""
    data = data or DEFAULT_FOLDER
    if name == SAMPLE:
        return read_source(SAMPLE, **options)
    if name not in DATA_SETS and (data / name).is_dir():
        return read_source(data / name, **options)
    return data_set_named(name).source(data, **options)
