"""`predict --review`: copies of the photos in a folder for each guess, for a person to check and turn into labels."""

import os
import shutil
from pathlib import Path
from urllib.parse import quote

import numpy as np
import pandas as pd

from plant_models import reasons
from plant_models.console import log, track
from plant_models.data.class_names import folder_name
from plant_models.data.digests import file_digests
from plant_models.data.photo_files import GUESSES_NOTE, photos_under
from plant_models.files import write_text
from plant_models.outputs import Outputs, refuse_occupied
from plant_models.reporting.overlays import thumbnail
from plant_models.reporting.page import write_page
from plant_models.tasks import Task

GUESSES, CHECKED, PAGE = "guesses", "checked", "review.html"
_SHOWN = 300
_NOTE = f"""These folders hold a model's guesses, so plant-models never trains on them.
Look at each photo, starting from the lowest number. Then move it into the folder of its true class, under "{CHECKED}".
"""


class Review:
    """Made before the slow work, so that a folder that holds something else stops the command at once."""

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder)
        self._outputs = Outputs(self.folder, "review")
        if not self._outputs.files:
            refuse_occupied(self.folder, "a review", "--review")
        self._outputs.check([PAGE])

    def write(self, answers: pd.DataFrame, task: Task) -> None:
        """`answers` has `predict`'s columns. Earlier guesses go, and checked photos stay and are not listed again."""
        photos = answers[answers["status"] != "error"].drop_duplicates("path")
        digests = pd.Series(file_digests(Path(), list(photos["path"])), photos.index)
        checked = list(photos_under(self.folder / CHECKED)) if (self.folder / CHECKED).is_dir() else []
        is_new = ~digests.isin(file_digests(Path(), list(map(str, checked)))) & ~digests.duplicated()
        photos = in_review_order(photos[is_new])
        numbers = [f"{number:0{len(str(len(photos)))}}" for number in range(1, len(photos) + 1)]
        files = [
            f"{GUESSES}/{folder_name(label)}/{number}_{Path(path).name[-100:]}"
            for number, label, path in zip(numbers, photos["label"], photos["path"], strict=True)
        ]
        photos = photos.assign(number=numbers, file=files, link=list(map(quote, map(os.fsencode, files))))
        with self._outputs.writing(outdated=self._outputs.files, last=PAGE) as stage:
            write_text(stage / GUESSES / GUESSES_NOTE, _NOTE)
            for path, file in track(zip(photos["path"], files, strict=True), "Copying photos", len(files)):
                (stage / file).parent.mkdir(exist_ok=True)
                shutil.copyfile(path, stage / file)
            shown = [row | {"picture": thumbnail(Path(row["path"]))} for row in photos.head(_SHOWN).to_dict("records")]
            counts = {"total": len(photos), "checked": len(checked), "by_guess": photos["label"].value_counts()}
            write_page("review.html", stage / PAGE, title="Photos to check", photos=shown, counts=counts)
        for name in {*task.classes, *photos["label"]}:
            (self.folder / CHECKED / folder_name(name)).mkdir(parents=True, exist_ok=True)
        log.info(
            f"Open {self.folder / PAGE} to look through {len(photos)} photos. Move each that you have checked into the "
            f"folder of its class in {self.folder / CHECKED}."
        )


def in_review_order(answers: pd.DataFrame) -> pd.DataFrame:
    """Shuffled, and taking each guess in turn so that a rare class is not passed over.

    The closest calls first taught a model less than photos at random did.
    """
    shuffled = answers.sample(frac=1, random_state=0)
    spoilt = shuffled["reason"].isin([reasons.TOO_DARK, reasons.TOO_BLURRED])
    turn = shuffled.groupby([spoilt, "label"]).cumcount()
    return shuffled.iloc[np.lexsort((turn, spoilt))]
