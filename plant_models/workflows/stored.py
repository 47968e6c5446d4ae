"""Getting back what a run refers to: the photos that it was trained on."""

from pathlib import Path

import pandas as pd

from plant_models.data.digests import file_digests
from plant_models.data.sources import source_root
from plant_models.errors import PlantModelsError
from plant_models.runs import Run


def own_photos(run: Run, parts: tuple[str, ...]) -> tuple[Path, pd.DataFrame]:
    """The folder of the run's photos, and the rows of `split.csv` in `parts`, once they are known to be unchanged."""
    location = run.data["location"]
    try:
        root = source_root(location)
    except PlantModelsError:
        raise PhotosGone(f"The photos of {run.folder} are no longer at {location}.") from None
    table = run.photos_in(*parts).reset_index(drop=True)
    if len(changed := table["path"][table["digest"] != file_digests(root, list(table["path"]))]):
        raise PhotosGone(
            f"{len(changed)} photos of {run.folder} have changed or left {location}, such as {changed.iloc[0]}."
        )
    return root, table


class PhotosGone(PlantModelsError):
    """A run's photos were moved or changed after training."""
