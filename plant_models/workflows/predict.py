"""`predict`: a label and a confidence for each photo."""

import os
from pathlib import Path

import pandas as pd

from plant_models.console import track
from plant_models.data.stream import Photos, find_photos
from plant_models.deploy.predictor import Predictor
from plant_models.files import write_table
from plant_models.output_kinds import PREDICTION_COLUMNS, recognised_predictions
from plant_models.outputs import Outputs
from plant_models.runs import RunLike


def predict(model: RunLike | Predictor, photos: Photos, csv: str | Path | None = None) -> pd.DataFrame:
    """A row for each photo: `path,label,confidence,status,error`, then `p_CLASS` for each class.

    The status is `unsure` for a photo that is unlike the training photos or too close to call. Its label is a guess.

    Args:
        model: A run, an export, or a `Predictor` that is already loaded.
        photos: Photos and folders of photos. One that cannot be read gets the status `error`.
        csv: Where to write the table too. Only earlier predictions that nobody has edited are replaced.
    """
    paths = find_photos(photos)
    if csv:
        file = Path(os.path.abspath(csv))
        outputs = Outputs(file.parent, file.name, lambda: recognised_predictions(file))
        outputs.check([file.name])
    predictor = model if isinstance(model, Predictor) else Predictor.open(model)
    rows = []
    for answer in track(predictor.answers(paths), "Predicting", len(paths)):
        photo, p = answer.photo, answer.probabilities
        label = "" if photo.error else predictor.task.decode(p)
        rows.append([str(photo.path), label, p.max(), answer.status, photo.error, *p])
    table = pd.DataFrame(rows, columns=PREDICTION_COLUMNS + predictor.task.probability_columns)
    if csv:
        with outputs.writing() as stage:
            write_table(stage / file.name, table)
    return table
