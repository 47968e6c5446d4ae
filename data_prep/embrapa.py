"""Embrapa's Digipathos, in its Dataverse: a zip for each class. The papers use the 93 classes of cropped symptoms."""

import json
import re
import unicodedata
from pathlib import Path
from tempfile import TemporaryDirectory

from data_prep.data_set import DataSet
from data_prep.downloads import BY_HAND, RemoteFile, fetch_bytes, zips
from plant_models import PlantModelsError
from plant_models.console import log
from plant_models.data.photo_files import photos_under
from plant_models.data.sources import unzip

SERVER = "https://www.redape.dados.embrapa.br"
_DOI = "10.48432/XA1OVL"
# As in `Mandioca (Cassava) - Mancha Branca (White leaf spot) - Cropped.zip`. The whole photos are in `... - 1.zip`.
_CROPPED = re.compile(r"(.+?)[\s_-]+Cropped\s*\.zip", re.IGNORECASE)


def download(downloads: Path, folder: Path, server: str = SERVER) -> None:
    zips(_cropped_zips(server), add_class)(downloads, folder)


def add_class(archive: Path, folder: Path) -> None:
    """Names inside the zips can be garbled, so the zip's own name gives the class, and its folders are dropped."""
    if not (name := _class_of(archive.name)):
        log.info(f"{archive.name} is left out, since its name does not end in Cropped.zip.")
        return
    (target := folder / name).mkdir(exist_ok=True)
    with TemporaryDirectory(dir=folder, prefix=".") as scratch:
        unzip(archive, Path(scratch), "cp437")
        for photo in photos_under(Path(scratch)):
            file = target / photo.name
            while file.exists():
                file = file.with_name(f"_{file.name}")
            photo.rename(file)


def _class_of(zip_name: str) -> str:
    cropped = _CROPPED.fullmatch(unicodedata.normalize("NFC", zip_name))
    return re.sub(r"[^\w ()-]", "_", cropped[1]) if cropped else ""


def _cropped_zips(server: str) -> list[RemoteFile]:
    listing = f"{server}/api/datasets/:persistentId/?persistentId=doi:{_DOI}"
    try:
        files = [entry["dataFile"] for entry in json.loads(fetch_bytes(listing))["data"]["latestVersion"]["files"]]
        cropped = [
            RemoteFile(f"{name} - Cropped.zip", f"{server}/api/access/datafile/{file['id']}", file["md5"], "md5")
            for file in files
            if (name := _class_of(file["filename"]))
        ]
    except ValueError, KeyError, TypeError:
        cropped = []
    if not cropped:
        raise PlantModelsError(f"{listing} does not list the cropped classes. Look for doi {_DOI}, {BY_HAND}.")
    return cropped


DATA_SETS = (
    DataSet(
        "embrapa",
        f"Barbedo et al., IEEE Latin America Transactions 16(6), 2018; data doi {_DOI}",
        "CC BY-NC 4.0 (no commercial use), as others report it",
        f"Embrapa's repository Redape, doi {_DOI}",
        photos=46376,
        classes=93,
        download=download,
        add_zip=add_class,
        published={"plantxvit": 89.24, "cbam-vgg16": 94.20},
        caveat="These pictures were cut from at most 2,326 photos, and names such as bmin002.jpg do not say from "
        "which. One leaf can thus be both trained and tested on, and scores will be too high.",
    ),
)
