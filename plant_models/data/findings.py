"""What is wrong with a data set: `audit` lists it all, and `train` repeats what is serious."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from plant_models.data import borders
from plant_models.data.cache import build_once, key_of
from plant_models.data.dataset import Dataset
from plant_models.data.groups import description_store
from plant_models.errors import some

# The border is a shortcut when it goes this share of the way from chance to a perfect score.
_SERIOUS_SHORTCUT = 1 / 3
_FEWEST_FOR_SHORTCUT = 60
# Public sets whose photos share leaves, by a pattern in the name of the set, the class or the file.
_SHARED_LEAVES = (
    (
        r"plant[ _-]?village|plant_leave_diseases|[a-z),]___[a-z]|[0-9a-f]{12}___",
        "PlantVillage, which has several photos of most leaves",
        "The copy on GitHub has this information, and `make data-plantvillage ARCHIVE=...` uses it.",
    ),
    (
        r"embrapa|digipathos| - cropped/",
        "Embrapa's Digipathos, which cuts many pictures from each leaf",
        "If you know the leaves, name them in a `group` column.",
    ),
)


@dataclass(frozen=True)
class Findings:
    unreadable: list[str]
    copies: pd.DataFrame  # every photo that has a copy; `copy` numbers the sets
    two_labels: pd.DataFrame  # the copies whose set has several labels
    across_split: pd.DataFrame  # photos whose copies or group are in several splits
    border_accuracy: float  # NaN where there are too few photos to tell
    chance: float
    leaked: list[str]  # test photos that were left out as copies of training photos
    shared_leaves: str  # a warning, where the photos are known to need groups and have none

    @property
    def shortcut(self) -> bool:
        return self.border_accuracy > self.chance + _SERIOUS_SHORTCUT * (1 - self.chance)

    @property
    def serious(self) -> list[str]:
        """What a reader of the scores should know, a sentence or two each."""
        sentences = [f"{len(self.unreadable)} unreadable photos were left out."] if self.unreadable else []
        if len(self.two_labels):
            sentences.append(
                f"{len(self.two_labels)} photos are copies filed under different labels: "
                f"{some(self.two_labels['path'], 4)}."
            )
        if self.leaked:
            sentences.append(
                f"{len(self.leaked)} test photos are not scored, because they are copies of training or validation "
                f"photos: {some(self.leaked, 4)}. The audit command lists them all."
            )
        if len(self.across_split):
            sentences.append(
                f"{len(self.across_split)} photos belong together, as copies, a burst or one group, but you have "
                "divided them between training, validation and testing. That can make the scores look better than "
                f"they are: {some(self.across_split['path'], 4)}."
            )
        if self.shared_leaves:
            sentences.append(self.shared_leaves)
        if self.shortcut:
            sentences.append(
                f"The class can be guessed {self.border_accuracy:.0%} of the time from the outer edge of each photo, "
                f"which is mostly background; blind guessing gets {self.chance:.0%}. A model may learn the background "
                "or the light instead of the disease, so test it on photos taken elsewhere."
            )
        return sentences


def examine(dataset: Dataset) -> Findings:
    # A photo with no split of its own is a training photo.
    table = dataset.table.assign(part=dataset.table["split"].replace("", "train"))

    def sets_with_several(key: str, column: str) -> pd.DataFrame:
        return table[table.groupby(key)[column].transform("nunique") > 1].sort_values([key, "path"])

    return Findings(
        dataset.unreadable,
        sets_with_several("copy", "path"),
        sets_with_several("copy", "label"),
        sets_with_several("group", "part"),
        _border_accuracy(dataset),
        1 / len(dataset.classes),
        dataset.leaked,
        _shared_leaves(dataset),
    )


def _shared_leaves(dataset: Dataset) -> str:
    ungrouped = dataset.table[dataset.table["given_group"] == ""]
    names = dataset.source.name + "/" + ungrouped["label"] + "/" + ungrouped["path"]
    for pattern, known, remedy in _SHARED_LEAVES:
        if names.str.contains(pattern, case=False).sum() > len(dataset.table) / 2:
            return (
                f"Going by their names, these photos are from {known}. Nothing here says which photos show the same "
                f"leaf, so one leaf can be both trained and tested on, and the scores are probably too high. {remedy}"
            )
    return ""


def _border_accuracy(dataset: Dataset) -> float:
    # In order of content, which is as good as random, and the same number at most from each class.
    distinct = dataset.table.sort_values(["digest", "label"]).drop_duplicates("copy")
    rows = distinct.groupby("label").head(-(-borders.MAX_PHOTOS // len(dataset.classes)))[["digest", "label", "group"]]
    if len(rows) < _FEWEST_FOR_SHORTCUT or len(dataset.classes) < 2:
        return np.nan

    def measure(file: Path) -> None:
        store = description_store()
        colours = np.stack([store.read(digest, "border") for digest in rows["digest"]])
        np.save(file, borders.border_accuracy(colours, rows["label"].to_numpy(str), rows["group"].to_numpy(str)))

    return float(np.load(build_once(f"borders/{key_of(rows.to_numpy().tolist())}.npy", measure)))
