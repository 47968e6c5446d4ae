"""Which photos of another data set a model has already seen, as they are or as near-duplicates."""

from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd

from plant_models.console import log, track
from plant_models.data.copy_names import trace_names
from plant_models.data.dataset import Dataset
from plant_models.data.digests import file_digests
from plant_models.data.groups import describe, description_store, sets_by_content
from plant_models.data.near_duplicates import connect, matches_any, pairs_sharing
from plant_models.data.photos import read_photo
from plant_models.data.preprocessing import STANDARD_SIZE
from plant_models.data.sources import source_root
from plant_models.errors import PlantModelsError
from plant_models.parallel import parallel_map
from plant_models.runs import Run


def seen_by(run: Run, dataset: Dataset) -> np.ndarray:
    """Whether each photo is one that the run was trained or chosen on, or a near-duplicate of one.

    A run stores only each photo's name, digest and hash, so its photos come from the cache or from their folder.
    """
    learned = learned_photos(run)
    lost = _restore_descriptions(learned, run.data["location"])
    both = pd.concat([dataset.table, learned.assign(path="learned/" + learned["path"])], ignore_index=True)

    described = both["digest"][~both["digest"].isin(lost)]
    content = pd.Series(sets_by_content(described), described.index, object).reindex(both.index, fill_value="")
    families = trace_names(list(both["path"]), list(both["label"]))["family"]
    sets = connect(len(both), [*pairs_sharing(content), *pairs_sharing(families)])
    seen = np.isin(sets[: len(dataset.table)], sets[len(dataset.table) :])
    if lost:
        log.warning(
            f"{len(lost)} of the photos that the model learned from are no longer in {run.data['location']}. Their "
            "copies are recognised by name and by rough likeness only, so cropped or tilted ones may be missed, and "
            "leaves that merely look alike may be left out."
        )
        seen |= matches_any(dataset.hashes(), np.stack(list(learned["hash"][learned["digest"].isin(lost)])))
    return seen


def learned_photos(run: Run) -> pd.DataFrame:
    """Its own but for the test part, and those of earlier runs and teachers and without labels. Adds `hash`."""
    saved = run.arrays("photos")
    own = run.photos.assign(hash=list(saved["hashes"]))
    digests = saved.get("other_digests", np.array([])).astype(str)
    others = pd.DataFrame(
        {"path": digests, "label": "", "digest": digests, "hash": list(saved.get("other_hashes", []))}
    )
    return pd.concat([own[own["split"] != "test"], *([others] if len(others) else [])], ignore_index=True)


def _restore_descriptions(photos: pd.DataFrame, location: str) -> set[str]:
    """Describes again the photos that the cache lacks, and returns the digests of those that are gone."""
    store = description_store()

    def restore(row: tuple[Path, str]) -> None:
        store[row[1]] = describe(row[0], read_photo(row[0], STANDARD_SIZE))

    missing = photos[[digest not in store for digest in photos["digest"]]]
    if len(missing):
        with suppress(PlantModelsError):
            root = source_root(location)
            intact = missing[missing["digest"] == file_digests(root, list(missing["path"]))].drop_duplicates("digest")
            rows = zip((root / path for path in intact["path"]), intact["digest"], strict=True)
            list(track(parallel_map(restore, rows), "Reading the run's photos", len(intact)))
    return {digest for digest in missing["digest"] if digest not in store}
