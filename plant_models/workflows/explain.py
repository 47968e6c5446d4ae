"""`explain`: heatmaps drawn on photos."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from plant_models.console import track
from plant_models.data.sources import class_key
from plant_models.data.stream import Photo, Photos, find_photos, prepared_photos
from plant_models.deploy.inference import fastest_network
from plant_models.errors import PlantModelsError, some
from plant_models.evaluation.calibration import Calibration
from plant_models.explanations.methods import choose_methods, explainers
from plant_models.files import write_table
from plant_models.output_kinds import HEATMAP_COLUMNS
from plant_models.outputs import Outputs
from plant_models.parallel import parallel_map
from plant_models.reporting import overlays, panels
from plant_models.reporting.wording import share
from plant_models.runs import Run, RunLike, model_slug, open_run
from plant_models.tasks import MultiLabel, Task
from plant_models.workflows.explaining import explained_batches, explained_model, with_each_disease
from plant_models.workflows.heatmap_names import LISTING, heatmap_stems, listed_heatmaps

GRID_PHOTOS = 8


def explain(
    run: RunLike,
    photos: Photos,
    out: str | Path,
    method: str | Sequence[str] | None = None,
    *,
    target: str | None = None,
    layer: str | None = None,
    raw: bool = False,
    seed: int = 0,
) -> pd.DataFrame:
    """Writes a PNG for each photo and method, and grids of the first photos. Returns their rows of `heatmaps.csv`.

    Args:
        run: A run, or its folder.
        photos: Photos and folders of photos. One that cannot be read gets the status `error`.
        out: The folder to write to. Heatmaps of other photos stay there, and in `heatmaps.csv`.
        method: Method names, "lrp" or "all". The default is the one that scored best for this model.
        target: The class to explain. The default is the predicted one or, with several, each of them.
        layer: The layer for Grad-CAM and Grad-CAM++.
        raw: Write each float map as a `.npy` too.
        seed: For LIME and SmoothGrad.
    """
    run, out = open_run(run), Path(out)
    model = explained_model(run, layer, seed)
    methods = choose_methods(model, method)
    wanted = None if target is None else _class_index(run, target)
    outputs = Outputs(out, "heatmaps")
    # Earlier heatmaps are not photos to explain, even where a shell's wildcard names them.
    earlier = {(out / name).resolve() for name in outputs.files}
    paths = [path for path in find_photos(photos) if path.resolve() not in earlier]
    names, owners = heatmap_stems(paths, outputs)
    outputs.check([LISTING, "grid_methods.png", *(f"{stem}_{name}.png" for stem in names.values() for name in methods)])
    rows: list[dict[str, Any]] = []
    group = explainers(model, methods)
    if any(explainer.slow for explainer in group.explainers):
        model.runtime = fastest_network(run, model.network)
    calibration = Calibration.of(run)

    def readable_photos() -> Iterator[Photo]:
        for photo in track(prepared_photos(paths, run.preprocessing, overlays.display_size), "Explaining", len(paths)):
            if photo.error:
                rows.append({"path": str(photo.path), "status": "error", "error": photo.error})
            else:
                yield photo

    def explained() -> Iterator[tuple[str, panels.Explained]]:
        each_disease = wanted is None and isinstance(run.task, MultiLabel)
        batches = explained_batches(group, readable_photos(), wanted)
        for explanations, batch in with_each_disease(group, batches, calibration) if each_disease else batches:
            judged = calibration.postprocess(explanations.outputs)
            for index, photo in enumerate(batch):
                p, unsure = judged["probabilities"][index], bool(judged["unsure"][index])
                answer, caption = _answer(run.task, p, explanations.targets[index], unsure)
                stem = names[photo.path] + (f"-{model_slug(answer['explained'])}" if each_disease else "")
                files = {name: f"{stem}_{name}.png" for name in methods}
                about = {"path": str(photo.path), "status": "ok", "error": ""} | answer
                rows.extend(about | {"method": name, "file": file} for name, file in files.items())
                owners[stem.casefold()] = owners[names[photo.path].casefold()]
                yield stem, panels.Explained(explanations, index, photo, caption)

    def save(named: tuple[str, panels.Explained]) -> tuple[panels.Explained, list[Any]]:
        stem, one = named
        pictures = one.heatmap_pictures()
        for name, picture in zip(methods, pictures, strict=True):
            overlays.save_picture(picture, stage / f"{stem}_{name}.png")
        for name, array in (one.arrays() if raw else {}).items():
            np.save(stage / f"{stem}_{name}.npy", array)
        return one, pictures

    grids: dict[str, list[Any]] = defaultdict(list)
    with outputs.writing(last=LISTING, about=owners) as stage:
        # Other threads draw while this one runs the model.
        for number, (one, pictures) in enumerate(parallel_map(save, explained(), ahead=8)):
            if number < GRID_PHOTOS:
                for name, row in ({"methods": pictures} | one.extra_rows()).items():
                    grids[name].append([one.original(), *row])
        for name, grid in grids.items():
            overlays.save_picture(overlays.grid(grid), stage / f"grid_{name}.png")
        table = pd.DataFrame(rows, columns=HEATMAP_COLUMNS)
        listed = listed_heatmaps(outputs)
        kept = listed[~listed["file"].isin(table["file"])]
        write_table(stage / LISTING, pd.concat([kept, table]) if len(kept) else table)
    return table


def _answer(task: Task, p: np.ndarray, target: int, unsure: bool) -> tuple[dict[str, Any], str]:
    """A photo's part of its rows, and its caption."""
    label, explained = task.decode(p), task.classes[target]
    caption = f"{explained} ({share(p[target])})" + (f", predicted {label}" if explained != label else "")
    answer = {"label": label, "confidence": task.confidence(p), "explained": explained, "unsure": unsure}
    return answer, f"Unsure. A guess: {caption}" if unsure else caption


def _class_index(run: Run, name: str) -> int:
    keys = [class_key(known) for known in run.classes]
    if class_key(name) not in keys:
        raise PlantModelsError(f"The model has no class {name!r}. Choose from {some(run.classes, 100)}.")
    return keys.index(class_key(name))
