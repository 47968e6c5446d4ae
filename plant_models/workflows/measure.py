"""`measure`: the diseased share of each leaf, and the count of its lesions."""

from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pandas as pd

from plant_models.console import log, track
from plant_models.data.photo_tables import PhotoTable, listed_photos
from plant_models.data.photos import read_photo
from plant_models.data.stream import Photo, Photos
from plant_models.errors import PlantModelsError, UnreadablePhoto, some
from plant_models.outputs import Outputs
from plant_models.parallel import parallel_map
from plant_models.reporting.lesion_overlays import lesion_overlay, refused_overlay
from plant_models.reporting.overlays import save_picture
from plant_models.severity.colour_rule import segment_by_colour
from plant_models.severity.leaf import NoLeaf
from plant_models.severity.learning import learn
from plant_models.severity.measurement import Measurement, Segmenter
from plant_models.severity.painted import find_masks, read_examples
from plant_models.survey.summaries import DISEASED_FROM_PERCENT, measured_summary
from plant_models.workflows.heatmap_names import heatmap_stems
from plant_models.workflows.survey import Columns, Survey

_COLUMNS = {"path": "", "percent_diseased": np.nan, "lesions": None, "status": "ok", "reason": "", "error": ""}
# A photo of 12 megapixels is read whole, and one of 48 at half its scale.
_NEEDED_SIDE = 2000
_METHOD = (
    f"A leaf counts as diseased from {DISEASED_FROM_PERCENT}% of its area, and the mean takes in healthy leaves too. "
    "A photo in which no leaf was found counts as unsure, and is left out. The intervals allow for sampling, but not "
    "for errors of measurement: check the overlays."
)


def measure(
    photos: Photos,
    csv: str | Path | None = None,
    *,
    masks: str | Path | None = None,
    overlays: str | Path | None = None,
    by: Columns = None,
    photo_column: str | None = None,
    sheet: str | None = None,
) -> pd.DataFrame:
    """A row for each photo of a leaf on a plain ground: `path,percent_diseased,lesions,status,reason,error`.

    Where the leaf cannot be found, the status is `no leaf`, there are no numbers, and `reason` says what can help.

    Args:
        photos: Photos and folders of photos, or a table of photo names, as for `predict`.
        csv: Where to write the table too. Only earlier measurements that nobody has edited are replaced.
        masks: A folder of examples to learn from, each named as one of the photos, with its lesions painted red.
        overlays: A folder for a picture of each photo, with its leaf and lesions outlined. A column `overlay` names it.
        by: Columns of the table, such as "plot,date", or "folder". What is returned is then a row for each group,
            with its incidence and mean severity. It is written beside `csv`, with a plot.
        photo_column: The table's column that names the photos, where that is in doubt.
        sheet: The sheet of a workbook that holds the table.
    """
    listed = listed_photos(photos, photo_column, sheet)
    painted = find_masks(listed.paths, Path(masks).expanduser()) if masks else {}
    if painted:  # they may lie among the photos
        listed = listed.without(painted.values())
    survey = Survey(listed, by, csv, "measured")
    with ExitStack() as stack:
        files = _overlay_files(listed, Path(overlays).expanduser(), stack) if overlays else {}
        segment = learn(read_examples(painted, _NEEDED_SIDE), len(painted)) if painted else segment_by_colour
        rows = parallel_map(lambda path: _row(path, segment, files.get(path)), listed.paths, ahead=8)
        found = listed.for_rows(track(rows, "Measuring", len(listed.paths)), _unread)
        ours = pd.DataFrame([_COLUMNS | ({"overlay": ""} if overlays else {}) | row for row in found])
        table = survey.save_rows(ours := ours.astype({"lesions": "Int64"}))
    if len(refused := ours["path"][ours["status"] == "no leaf"]):
        names = some(Path(path).name for path in refused)
        log.warning(f"No leaf on a plain ground was found in {len(refused)} of {len(ours)} photos: {names}.")
    return survey.save_summary(ours, measured_summary, _METHOD) if by else table


def _overlay_files(listed: PhotoTable, folder: Path, stack: ExitStack) -> dict[Path, Path]:
    """Where to draw each photo's overlay. They are moved into `folder` when `stack` closes."""
    if folder.is_file():
        raise PlantModelsError(f"{folder} is a file. Give --overlays a folder.")
    # Recorded as heatmaps are, so that no command takes one for a photo.
    outputs = Outputs(folder, "heatmaps")
    stems, owners = heatmap_stems(listed.paths, outputs)
    names = {path: f"{stem}_overlay.png" for path, stem in stems.items()}
    outputs.check(names.values())
    stage = stack.enter_context(outputs.writing(about=owners))
    return {path: stage / name for path, name in names.items()}


def _row(path: Path, segment: Segmenter, overlay: Path | None) -> dict[str, object]:
    try:
        photo = np.asarray(read_photo(path, _NEEDED_SIDE))
    except UnreadablePhoto as error:
        return _unread(Photo(path, error=str(error)))
    row: dict[str, object] = {"path": str(path)} | ({"overlay": overlay.name} if overlay else {})
    try:
        found = Measurement.of(photo, segment)
    except NoLeaf as reason:
        if overlay:
            save_picture(refused_overlay(path.name, photo, str(reason)), overlay)
        return row | {"status": "no leaf", "reason": str(reason)}
    if overlay:
        save_picture(lesion_overlay(path.name, found), overlay)
    return row | {"percent_diseased": found.percent_diseased, "lesions": found.lesion_count}


def _unread(photo: Photo) -> dict[str, object]:
    return {"path": str(photo.path) if photo.path.name else "", "status": "error", "error": photo.error}
