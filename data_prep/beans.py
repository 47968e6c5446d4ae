"""Bean leaves from the field, already split. It needs no login."""

from data_prep.data_set import DataSet
from data_prep.downloads import RemoteFile, zips

_REPOSITORY = "huggingface.co/datasets/AI-Lab-Makerere/beans"
_FOLDER = f"https://{_REPOSITORY}/resolve/27aa014ce09b193e1a6f58112d4a66e0eddb69c5/data"
# As tensorflow_datasets records them.
_SHA256 = {
    "train.zip": "284fe8456ce20687f4367ae7ad94a64577e7f9fde2c2c6b1c74340ab5dc82715",
    "validation.zip": "90b7aa1c26d91d9afff07a30bbc67a5ea34f1f1397f068d8675be09d7d0c602d",
    "test.zip": "ca67b15d960d1e2fd9d23fd8498ce86818ead90755c630a43baf19ec4af09312",
}

DATA_SETS = (
    DataSet(
        "beans",
        "Makerere AI Lab, iBean",
        "MIT",
        _REPOSITORY,
        photos=1295,  # the publishers' 1,296 counts a file that is no photo
        download=zips([RemoteFile(name, f"{_FOLDER}/{name}", sha256) for name, sha256 in _SHA256.items()]),
    ),
)
