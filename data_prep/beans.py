"""Bean leaves from the field, already split. It needs no login. No checksum is published."""

from data_prep.data_set import DataSet
from data_prep.downloads import zips

DATA_SETS = (
    DataSet(
        "beans",
        "Makerere AI Lab, iBean",
        "MIT",
        "storage.googleapis.com/ibeans",
        photos=1296,
        download=zips(
            *(f"https://storage.googleapis.com/ibeans/{part}.zip" for part in ("train", "validation", "test"))
        ),
    ),
)
