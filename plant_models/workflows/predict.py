"""`predict`: a label and a confidence for each photo, and each disease's incidence in groups of them."""

from pathlib import Path

import pandas as pd

from plant_models.console import log, track
from plant_models.data.photo_tables import PhotoTable, listed_photos
from plant_models.data.stream import Photos
from plant_models.deploy.predictor import Answer, Predictor
from plant_models.output_kinds import PREDICTION_COLUMNS, recognised_predictions
from plant_models.runs import Run, RunLike, is_run, open_run
from plant_models.survey.incidence import MOST_UNSURE
from plant_models.survey.summaries import Diagnoses, held_out_rows
from plant_models.tasks import Task
from plant_models.workflows.survey import Columns, Survey

# Above this share of unsure photos, a survey is too unlike the held-out photos for their error rates to be trusted.
_WARNING_UNSURE = 1 / 3


def predict(
    model: RunLike | Predictor,
    photos: Photos,
    csv: str | Path | None = None,
    *,
    by: Columns = None,
    review: str | Path | None = None,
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
        by: Columns of the table, such as "plot,date", or "folder". What is returned is then a row for each group and
            disease, with its incidence. It is written beside `csv`, with a plot. Only a run, not an export or a
            `Predictor`, knows the error rates that correct it.
        review: A folder for copies of the photos, sorted by guess and numbered in the order that is best to check
            them in, with a page to look through them.
        photo_column: The table's column that names the photos, where that is in doubt.
        sheet: The sheet of a workbook that holds the table.
    """
    listed = listed_photos(photos, photo_column, sheet)
    survey = Survey(listed, by, csv, "predicted", recognised_predictions)
    if review:  # its pictures need libraries that predicting does not
        from plant_models.workflows.review import Review

        to_check = Review(review)
    predictor = model if isinstance(model, Predictor) else Predictor.open(model)
    ours = pd.DataFrame(
        _rows(predictor, listed), columns=[*PREDICTION_COLUMNS, *predictor.task.probability_columns, "reason"]
    )
    table = survey.save_rows(ours)
    if review:
        to_check.write(ours, predictor.task)
    if not by:
        return table
    if "percent_diseased" in listed.cells:  # as in a table that `measure` wrote
        ours = ours.assign(percent_diseased=_percents(listed.cells["percent_diseased"]))
    run = open_run(model) if not isinstance(model, Predictor) and is_run(model) else None
    return _summary(survey, ours, predictor.task, run)


def _rows(predictor: Predictor, listed: PhotoTable) -> list[list[object]]:
    def row(answer: Answer) -> list[object]:
        photo, p = answer.photo, answer.probabilities
        label = "" if photo.error else predictor.task.decode(p)
        return [
            str(photo.path) if photo.path.name else "",
            label,
            predictor.task.confidence(p),
            answer.status,
            photo.error,
            *p,
            answer.reason,
        ]

    answers = track(predictor.answers(listed.paths), "Predicting", len(listed.paths))
    return listed.for_rows(map(row, answers), lambda photo: row(*predictor.answers_to([photo])))


def _percents(cells: pd.Series) -> pd.Series:
    numbers = pd.to_numeric(cells.str.replace(",", ".").str.removesuffix("%"), errors="coerce")
    numbers = numbers.where(numbers.between(0, 100))
    if left_out := (numbers.isna() & (cells != "")).sum():
        log.warning(f"{left_out} cells of percent_diseased hold no number from 0 to 100, and are left out of its mean.")
    return numbers


def _summary(survey: Survey, ours: pd.DataFrame, task: Task, run: Run | None) -> pd.DataFrame:
    diagnoses = Diagnoses.of(task, run)
    held_out = diagnoses.held_out(held_out_rows(run)) if run else None
    method = (
        f"Incidence is corrected for the errors that the model made on its {len(held_out.unsure)} held-out photos. An "
        "unsure photo counts by its guess, trusted only as far as guesses were right on those. The intervals allow for "
        "sampling and for those errors, but not for more errors on photos from another field or camera."
        if held_out
        else "Incidence is not corrected for the model's errors, since only the run folder knows them. It is the share "
        "among the sure answers, and its interval allows for none, or all, of the unsure leaves having the disease."
    )
    if task.name == "grade":
        method += " The mean grade takes in the guesses, and is not corrected."
    if (unsure := (ours["status"] == "unsure").sum() / max((ours["status"] != "error").sum(), 1)) > _WARNING_UNSURE:
        method += (
            f" Take care: the model is unsure of {unsure:.0%} of these photos, so they are unlike those it learned "
            "from. Check some by eye before you rely on these figures."
        )
    method += f" A group gets no incidence if over {MOST_UNSURE:.0%} of its photos are unsure."
    return survey.save_summary(ours, lambda rows: diagnoses.summary(rows, held_out), method)
