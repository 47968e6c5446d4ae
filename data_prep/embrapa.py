"""Embrapa's Digipathos: a zip for each class. The papers use the 93 classes of cropped symptoms."""

import json
import re
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import urljoin

from data_prep.data_set import DataSet
from data_prep.downloads import fetch, zips
from plant_models import PlantModelsError

LISTING = "https://www.digipathos-rep.cnptia.embrapa.br/jspui/zipsincollection/123456789/3?offset=0&limit=100000"
_CROPPED = re.compile(r"(.+?)\s*- Cropped(\.zip)?", re.IGNORECASE)


def download(folder: Path, listing: str = LISTING) -> None:
    with TemporaryDirectory() as scratch:
        try:
            archives = json.loads(fetch(listing, Path(scratch, "listing.json")).read_bytes())["bitstreams"]
        except (ValueError, KeyError):
            raise PlantModelsError(f"{listing} no longer lists the archives. Download them yourself.") from None
    for archive in archives:
        if cropped := _CROPPED.fullmatch(archive["name"]):
            # Names inside the zips can be garbled, so the class is named from the listing.
            target = folder / re.sub(r"[^\w ()-]", "_", cropped[1])
            target.mkdir(parents=True, exist_ok=True)
            zips(urljoin(listing, archive["bsLink"]), encoding="cp437")(target)
            # A zip's own folders are not classes.
            for number, file in enumerate(sorted(file for file in target.glob("*/**/*") if file.is_file())):
                file.rename(target / (f"{number}_{file.name}" if (target / file.name).exists() else file.name))


DATA_SETS = (
    DataSet(
        "embrapa",
        "Embrapa, the Digipathos repository",
        "see the repository",
        "www.digipathos-rep.cnptia.embrapa.br",
        photos=46376,
        classes=93,
        download=download,
        published={"plantxvit": 89.24, "cbam-vgg16": 94.20},
    ),
)
