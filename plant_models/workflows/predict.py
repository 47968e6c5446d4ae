"""`predict`: a label and a confidence for each photo."""

import os
from pathlib import Path

import pandas as pd

from plant_models.console import log, track
from plant_models.data.photo_files import is_photo
from plant_models.data.photo_tables import is_table, read_photo_table
from plant_models.data.stream import Photo, Photos, find_photos
from plant_models.deploy.predictor import Answer, Predictor
from plant_models.errors import PlantModelsError, some
from plant_models.files import write_table
from plant_models.output_kinds import PREDICTION_COLUMNS, recognised_predictions
from plant_models.outputs import Outputs
from plant_models.runs import RunLike


def predict(
    model: RunLike | Predictor,
    photos: Photos,
    csv: str | Path | None = None,
    *,
    photo_column: str | None = None,
    sheet: str | None = None,
) -> pd.DataFrame:
    """A row for each photo: `path,label,confidence,status,error`, then `p_CLASS` for each class, then `reason`.

    The status is `unsure` where the model would probably be wrong. `reason` says why, and the label is a guess.

    Args:
        model: A run, an export, or a `Predictor` that is already loaded.
        photos: Photos and folders of photos. One that cannot be read gets the status `error`. Or a table of photo
            names, perhaps with their folder: its rows and columns are kept, and ours follow. Where it has a column
            such as `label` already, ours is `predicted_label`.
        csv: Where to write the table too. Only earlier predictions that nobody has edited are replaced.
        photo_column: The table's column that names the photos, where that is in doubt.
        sheet: The sheet of a workbook that holds the table.
    """
    named = [Path(name).expanduser() for name in ([photos] if isinstance(photos, str | Path) else photos)]
    # A shell's `leaves/*` may bring a stray table along with the photos.
    is_listed = any(map(is_table, named)) and not any(is_photo(path.name) for path in named)
    if (photo_column or sheet) and not is_listed:
        raise PlantModelsError(
            "--photo-column and --sheet are for a table of photo names. Name one, or leave them out."
        )
    listed = read_photo_table(named, photo_column, sheet) if is_listed else None
    wanted = listed.photos if listed else [Photo(path) for path in find_photos(photos)]
    if csv:
        file = Path(os.path.abspath(csv))
        outputs = Outputs(file.parent, file.name, lambda: recognised_predictions(file))
        outputs.check([file.name])
    predictor = model if isinstance(model, Predictor) else Predictor.open(model)
    table = pd.DataFrame(
        _rows(predictor, wanted), columns=[*PREDICTION_COLUMNS, *predictor.task.probability_columns, "reason"]
    )
    if listed:
        table = _beside(listed.cells, table)
    if csv:
        with outputs.writing() as stage:
            write_table(stage / file.name, table)
    return table


def own_columns(table: pd.DataFrame) -> pd.DataFrame:
    """Our part of what `predict` returned, under its usual names."""
    names = table.attrs.get("own_columns", list(table))
    return table.iloc[:, -len(names) :].set_axis(names, axis="columns")


def _rows(predictor: Predictor, photos: list[Photo]) -> list[list[object]]:
    def row(answer: Answer) -> list[object]:
        photo, p = answer.photo, answer.probabilities
        label = "" if photo.error else predictor.task.decode(p)
        return [
            str(photo.path) if photo.path.name else "",
            label,
            p.max(),
            answer.status,
            photo.error,
            *p,
            answer.reason,
        ]

    # A table may name one photo in several rows.
    paths = list(dict.fromkeys(photo.path for photo in photos if not photo.error))
    found = dict(zip(paths, map(row, track(predictor.answers(paths), "Predicting", len(paths))), strict=True))
    return [row(*predictor.answers_to([photo])) if photo.error else found[photo.path] for photo in photos]


def _beside(theirs: pd.DataFrame, ours: pd.DataFrame) -> pd.DataFrame:
    """The user's columns keep their names. Spreadsheets and our own reader take `Label` and `label` for one."""
    taken, renamed = {name.casefold() for name in theirs}, {}
    for name in ours:
        free = name
        while free.casefold() in taken:
            free = renamed[name] = f"predicted_{free}"
    if renamed:
        log.info(f"The table has its own {some(renamed)}, so the model's answers are in {some(renamed.values())}.")
    table = pd.concat([theirs, ours.rename(columns=renamed)], axis="columns")
    table.attrs["own_columns"] = list(ours)
    return table
