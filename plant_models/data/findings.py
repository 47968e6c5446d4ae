"""What is wrong with a data set: `audit` lists it all, and `train` repeats what is serious."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from plant_models.data import borders
from plant_models.data.cache import build_once, key_of
from plant_models.data.dataset import Dataset
from plant_models.errors import some

# The border is a shortcut when it goes this share of the way from chance to a perfect score.
_SERIOUS_SHORTCUT = 1 / 3
_FEWEST_FOR_SHORTCUT = 60


@dataclass(frozen=True)
class Findings:
    unreadable: list[str]
    copies: pd.DataFrame  # every photo that has a copy; `copy` numbers the sets
    two_labels: pd.DataFrame  # the copies whose set has several labels
    across_split: pd.DataFrame  # photos whose copies or group lie in several parts of the split
    border_accuracy: float  # NaN where there are too few photos to tell
    chance: float

    @property
    def shortcut(self) -> bool:
        return self.border_accuracy > self.chance + _SERIOUS_SHORTCUT * (1 - self.chance)

    @property
    def serious(self) -> list[str]:
        """What a reader of the scores should know, a sentence or two each."""
        sentences = [f"{len(self.unreadable)} unreadable photos were left out."] if self.unreadable else []
        for found, problem in (
            (self.two_labels, "are copies filed under different labels"),
            (
                self.across_split,
                "share a copy or a group with another part of the given split, which flatters the scores",
            ),
        ):
            if len(found):
                sentences.append(f"{len(found)} photos {problem}: {some(found['path'], 4)}.")
        if self.shortcut:
            sentences.append(
                f"The photos' borders alone tell the class {self.border_accuracy:.0%} of the time, where chance is "
                f"{self.chance:.0%}. A model may learn the background or the light: test it on photos from elsewhere."
            )
        return sentences


def examine(dataset: Dataset) -> Findings:
    # A photo with no part of its own is a training photo.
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
    )


def _border_accuracy(dataset: Dataset) -> float:
    # In order of content, which is as good as random, and the same number at most from each class.
    distinct = dataset.table.sort_values(["digest", "label"]).drop_duplicates("copy")
    rows = distinct.groupby("label").head(-(-borders.MAX_PHOTOS // len(dataset.classes)))[["digest", "label", "group"]]
    if len(rows) < _FEWEST_FOR_SHORTCUT or len(dataset.classes) < 2:
        return np.nan

    def measure(file: Path) -> None:
        colours = np.stack([dataset.store.read(digest, "border") for digest in rows["digest"]])
        np.save(file, borders.border_accuracy(colours, rows["label"].to_numpy(str), rows["group"].to_numpy(str)))

    return float(np.load(build_once(f"borders/{key_of(rows.to_numpy().tolist())}.npy", measure)))
