"""`score-heatmaps`: each explanation method measured beside maps that know nothing of the model."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from plant_models.console import log, track
from plant_models.data.batches import collate
from plant_models.data.dataset import prepare_dataset
from plant_models.data.seen import seen_by
from plant_models.data.sources import Data, read_source, source_root
from plant_models.data.stream import prepared_photos
from plant_models.errors import PlantModelsError
from plant_models.evaluation.intervals import wilson_interval
from plant_models.explanations import scores
from plant_models.explanations.controls import CONTROLS
from plant_models.explanations.explainer import Explanations
from plant_models.explanations.masks import masks_by_photo, read_mask
from plant_models.explanations.methods import choose_methods, explainer_class, explainers, readable
from plant_models.files import write_table
from plant_models.output_kinds import HEATMAP_SCORES
from plant_models.outputs import Outputs
from plant_models.reporting.score_figures import plot_curves, plot_scores
from plant_models.runs import Run, RunLike, open_run
from plant_models.settings import SAMPLE
from plant_models.workflows.explaining import explained_model
from plant_models.workflows.stored import own_photos

RANDOMISED_PHOTOS = 5
_MEASURES = ("hit", "heat_on_lesions", "deletion", "insertion", "randomised_similarity")


def score_heatmaps(
    run: RunLike,
    out: str | Path,
    method: str | Sequence[str] = "all",
    *,
    data: Data | None = None,
    masks: str | Path | None = None,
    limit: int = 100,
    skip: int = 0,
    slow_limit: int = 20,
    seed: int = 0,
) -> pd.DataFrame:
    """Scores heatmaps of the predicted class on a run's test photos. Returns `scores.csv`, indexed by method.

    Args:
        run: A run, or its folder.
        out: The folder for `scores.csv`, `per_photo.csv`, `curves.csv` and their plots.
        method: Method names, "lrp" or "all".
        data: Other labelled photos to score in their place, less any copies of those that the run learned from.
        masks: A folder of lesion masks, each named as its photo. Only photos with lesions are then scored.
            A run on the sample uses the sample's masks.
        limit: How many photos to score. They come in a fixed order that depends on their names alone.
        skip: How many to pass over first, so that a method can be chosen on some photos and reported on others.
        slow_limit: How many of them get LIME, occlusion, and the deletion and insertion curves.
        seed: For LIME, SmoothGrad, the random control and the shuffled weights.
    """
    run, out = open_run(run), Path(out)
    if limit < 1 or min(skip, slow_limit) < 0:
        raise PlantModelsError("--limit must be at least 1, and --skip and --slow-limit at least 0.")
    if masks is None and data is None and run.data["location"] == SAMPLE:
        masks = source_root(SAMPLE).parent / "masks"
    if masks is None and slow_limit == 0:
        raise PlantModelsError("With no --masks and --slow-limit 0 there is nothing to measure.")
    outputs = Outputs(out, "scores")
    outputs.check(HEATMAP_SCORES)
    model = explained_model(run, seed=seed)
    methods = choose_methods(model, method)
    every, fast = (
        explainers(model, methods),
        explainers(model, [name for name in methods if not explainer_class(name).slow]),
    )
    chosen = _choose_photos(run, data, masks, skip, limit if masks else min(limit, slow_limit))
    rows: dict[tuple[Path, str], dict[str, float]] = {}
    curves: dict[tuple[str, str], list[np.ndarray]] = defaultdict(list)
    first = []
    photos = track(prepared_photos(chosen, run.preprocessing), "Scoring heatmaps", len(chosen))
    for number, photo in enumerate(photos):
        found = (every if number < slow_limit else fast)(collate([photo.arrays]))
        maps, lesions = _maps(found, seed, number), chosen[photo.path]
        for name, heat in maps.items():
            rows[photo.path, name] = {} if lesions is None else scores.lesion_scores(heat, lesions)
        if number < slow_limit:
            for name, pair in scores.curves(model, photo.arrays["image"], found.targets[0], maps).items():
                for kind, curve in pair.items():
                    curves[name, kind].append(curve)
                    rows[photo.path, name][kind] = scores.area(curve)
        if number < min(slow_limit, RANDOMISED_PHOTOS):
            first.append((photo, found, maps))

    with scores.randomised(model.network, seed):
        for number, (photo, found, maps) in enumerate(track(first, "With shuffled weights", len(first))):
            for name, heat in _maps(every(found.batch, found.targets), seed, number).items():
                rows[photo.path, name]["randomised_similarity"] = scores.similarity(maps[name], heat)

    per_photo = pd.DataFrame([{"path": path.name, "method": name, **row} for (path, name), row in rows.items()])
    summary = _summary(per_photo).assign(model=run.settings.model, data=run.data["name"], recipe=run.settings.recipe)
    with outputs.writing(outdated=HEATMAP_SCORES) as stage:
        write_table(stage / "per_photo.csv", per_photo)
        write_table(stage / "scores.csv", summary.reset_index())
        plot_scores(summary, run.title, stage / "scores.png")
        if curves:
            means = pd.DataFrame(
                {"method": name, "curve": kind, "fraction": fraction, "probability": probability}
                for (name, kind), each in curves.items()
                for fraction, probability in zip(scores.FRACTIONS, np.mean(each, axis=0), strict=True)
            )
            write_table(stage / "curves.csv", means)
            plot_curves(means, run.title, stage / "curves.png")
    log.info(f"Wrote {out}")
    return summary


def _unseen_photos(run: Run, data: Data | None) -> list[Path]:
    if data is None:
        root, table = own_photos(run, ("test",))
    else:
        dataset = prepare_dataset(read_source(data), run.preprocessing)
        root, table = dataset.source.root, dataset.table[~seen_by(run, dataset)]
        if table.empty:
            raise PlantModelsError(f"{run.folder} learned from every photo of {data}. Give --data other photos.")
    return [root / path for path in table["path"]]


def _choose_photos(
    run: Run, data: Data | None, masks: str | Path | None, skip: int, limit: int
) -> dict[Path, np.ndarray | None]:
    paths = sorted(_unseen_photos(run, data), key=lambda path: hashlib.sha256(path.stem.encode()).digest())
    found: dict[Path, np.ndarray | None] = dict.fromkeys(paths)
    if masks is not None:
        if not Path(masks).is_dir():
            raise PlantModelsError(f"{masks} is not a folder. Give --masks a folder of masks, each named as its photo.")
        files = masks_by_photo(paths, Path(masks))
        lesions = ((path, read_mask(file)) for path, file in files.items())
        found = dict(islice(((path, mask) for path, mask in lesions if mask.any()), skip + limit))
        if not found:
            photo = f"a photo of {data}" if data else f"a test photo of {run.folder}"
            raise PlantModelsError(f"{masks} has no mask with a red or white lesion that is named as {photo}.")
    if len(found) <= skip:
        raise PlantModelsError(f"--skip {skip} leaves none of the {len(found)} photos.")
    return dict(list(found.items())[skip : skip + limit])


def _maps(found: Explanations, seed: int, number: int) -> dict[str, np.ndarray]:
    """Each method's and each control's readable map of one photo."""
    rng = np.random.default_rng([seed, number])
    raw = {name: maps[0] for name, maps in found.maps.items()}
    raw |= {name: control(found.batch["image"][0], rng) for name, control in CONTROLS.items()}
    return {name: readable(heat, name) for name, heat in raw.items()}


def _summary(per_photo: pd.DataFrame) -> pd.DataFrame:
    by_method = per_photo.groupby("method", sort=False)
    summary = by_method[[name for name in _MEASURES if name in per_photo]].mean()
    summary.insert(0, "n", by_method.size())
    if "hit" in summary:
        summary["hit_low"], summary["hit_high"] = zip(
            *map(wilson_interval, summary["hit"], summary["n"], strict=True), strict=True
        )
        return summary.sort_values(["hit", "heat_on_lesions"], ascending=False, kind="stable")
    return summary.sort_values("deletion")
