"""What a reader must know about how a run was tested, in plain sentences."""

import numpy as np
import pandas as pd

from plant_models.class_roles import parts_of
from plant_models.errors import some
from plant_models.evaluation.intervals import wilson_interval
from plant_models.evaluation.metrics import class_metrics
from plant_models.tasks import SingleLabel, Task
from plant_models.workflows.scoring import Judged

_FEW_TEST_PHOTOS, _FEW_VALIDATION_PHOTOS = 5, 20


def split_notes(task: Task, photos: pd.DataFrame) -> list[str]:
    """Known before training."""
    notes, folded = [], photos["fold"] > 0
    if folded.any():
        notes.append(
            f"The {_photos_of(photos[folded])} are too few to set some aside, so their scores are out-of-fold. Each "
            f"was tested by one of {photos['fold'][folded].nunique()} trial models that was trained without it. The "
            "model that is kept was then trained on them all."
        )
    elif (count := (photos["split"] == "val").sum()) < _FEW_VALIDATION_PHOTOS:
        notes.append(
            f"Only {count} validation photos chose the model and set its confidence, so both are partly down to "
            "chance. More photos would help."
        )
    tested = photos[folded | (photos["split"] == "test")]
    counts = pd.Series(task.presence(tested["label"]).sum(axis=0), task.classes)
    if len(rare := counts[counts < _FEW_TEST_PHOTOS].sort_values(kind="stable")):
        notes.append(
            f"There are too few test photos to tell whether the model finds "
            f"{some(f'{name!r} ({count})' for name, count in rare.items())}, and the overall accuracy hardly depends "
            "on them. Add photos of those classes."
        )
    if untested := sorted(set(photos["source"]) - set(tested["source"])):
        notes.append(f"No photo of {some(untested)} is tested on, since the model or an earlier one learned from all.")
    several = [label for label in photos["label"] if len(parts_of(label)) > 1]
    if several and task.name == SingleLabel.name:
        notes.append(
            f"{len(several)} photos have several labels, and each combination is taken as a class of its own: "
            f"{some(sorted(set(several)))}. To find and score each disease on its own, add --task multi-label."
        )
    return notes


def more_photos_note(task: Task, judged: Judged) -> str:
    """From the out-of-fold answers."""
    tested = judged[np.flatnonzero((judged.photos["split"] == "test") & (judged.photos["fold"] > 0))]
    labels, probabilities = tested.photos["label"], tested.arrays["probabilities"]
    accuracy, count = task.correct(labels, probabilities).mean(), len(labels)
    recalls = class_metrics(task, labels, probabilities).set_index("class")["recall"]
    (low, high), (later_low, later_high) = (wilson_interval(accuracy, photos) for photos in (count, 4 * count))
    advice = f" Start with {recalls.idxmin()!r}, which it finds least often." if recalls.min() < 1 else ""
    return (
        f"From the {_photos_of(tested.photos)}, the accuracy is known only to within about "
        f"{50 * (high - low):.0f} points either way. "
        f"Four times as many would narrow that to {50 * (later_high - later_low):.0f}, and usually make the model "
        f"itself better. Photos from other plants, days and places help most.{advice}"
    )


def _photos_of(photos: pd.DataFrame) -> str:
    return f"{len(photos)} photos of {some(photos['source'].unique())}"
