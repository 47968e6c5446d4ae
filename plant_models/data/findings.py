"""What is wrong with a data set: `audit` lists it all, and `train` repeats what is serious."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from plant_models.data import borders
from plant_models.data.cache import build_once, key_of
from plant_models.data.dataset import Dataset
from plant_models.data.groups import description_store
from plant_models.data.hold_out import values_of
from plant_models.errors import some
from plant_models.files import read_table, write_table

# The border gives a class away when its AUC is two standard errors above this, which is halfway from chance to perfect.
_TELLING_AUC = 0.75
# Small classes cannot show that alone. Together they do, where mean recall goes this share of the way from chance to 1.
_TELLING_RECALL = 1 / 3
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
    borders: pd.DataFrame  # `border_scores` by class; NaN where there are too few photos to tell
    chance: float
    leaked: list[str]  # test photos that were left out as copies of training photos
    shared_leaves: str  # a warning, where the photos are known to need groups and have none
    held_out: str  # which site or season the test photos are, if they are one

    @property
    def border_accuracy(self) -> float:
        return self.borders["recall"].mean()

    @property
    def shortcuts(self) -> list[str]:
        """The classes that the border gives away, the clearest first."""
        auc = self.borders["auc"].sort_values(ascending=False, kind="stable")
        telling = auc - 2 * self.borders["auc_error"][auc.index] > _TELLING_AUC
        if self.border_accuracy > self.chance + _TELLING_RECALL * (1 - self.chance):
            telling |= auc >= min(_TELLING_AUC, auc.max())
        return list(auc.index[telling])

    @property
    def shortcut_warning(self) -> str:
        if not (names := self.shortcuts):
            return ""
        return (
            f"The photos of {some(map(repr, names))} can be told from the others by their background. A simple check "
            "saw only a thin strip along the four sides of each picture, which is usually background. It still told a "
            f"photo of {names[0]!r} from one of another class {self.borders['auc'][names[0]]:.0%} of the time; blind "
            "guessing gets 50%. They may come from another place, season or camera. A model can learn that instead of "
            "the disease, so its scores here may be too high. Photograph every class in the same conditions, and test "
            "on photos taken elsewhere."
        )

    @property
    def serious(self) -> list[str]:
        """What a reader of the scores should know, a sentence or two each."""
        sentences = [self.shortcut_warning, self.held_out]
        if self.unreadable:
            sentences.append(f"Unreadable photos were left out, {len(self.unreadable)} in all.")
        if len(self.two_labels):
            sentences.append(
                f"{len(self.two_labels)} photos are copies filed under different labels, so some of those labels are "
                f"wrong: {some(self.two_labels['path'], 4)}."
            )
        if self.leaked:
            sentences.append(
                f"{len(self.leaked)} test photos are not scored, because they are copies of training or validation "
                f"photos: {some(self.leaked, 4)}. The audit command lists them all."
            )
        if len(self.across_split):
            sentences.append(
                f"{len(self.across_split)} photos belong together (they are copies, were taken moments apart, or "
                "share a group in your table), but you have divided them between training, validation and testing. "
                f"That can make the scores look better than they are: {some(self.across_split['path'], 4)}."
            )
        return list(filter(None, [*sentences, self.shared_leaves]))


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
        _border_scores(dataset),
        1 / len(dataset.classes),
        dataset.leaked,
        _shared_leaves(dataset),
        _held_out(dataset),
    )


def _held_out(dataset: Dataset) -> str:
    tested = values_of(dataset.table[dataset.table["split"] == "test"])
    if not tested:
        return ""
    sentence = f"The test photos are those of {tested[0]!r}, which the model did not learn from."
    if related := len(dataset.source.table) - len(dataset.unreadable) - len(dataset.table):
        sentence += (
            f" {related} other photos were left out too, because they are copies of these or share a group with them."
        )
    return sentence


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


def _border_scores(dataset: Dataset) -> pd.DataFrame:
    # In order of content, which is as good as random, and the same number at most from each class.
    distinct = dataset.table.sort_values(["digest", "label"]).drop_duplicates("copy")
    rows = distinct.groupby("label").head(-(-borders.MAX_PHOTOS // len(dataset.classes)))[["digest", "label", "group"]]
    classes = pd.Index(sorted(set(rows["label"])), name="class")
    if len(rows) < _FEWEST_FOR_SHORTCUT or len(classes) < 2:
        return pd.DataFrame(np.nan, classes, ["recall", "auc", "auc_error"])

    def measure(file: Path) -> None:
        store = description_store()
        colours = np.stack([store.read(digest, "border") for digest in rows["digest"]])
        write_table(file, borders.border_scores(colours, rows["label"].to_numpy(str), rows["group"].to_numpy(str)))

    return read_table(build_once(f"borders/{key_of(rows.to_numpy().tolist())}.csv", measure)).set_axis(classes)
