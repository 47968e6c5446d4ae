"""`explain`: heatmaps drawn on photos."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from plant_models.console import track
from plant_models.data.sources import class_key
from plant_models.data.stream import Photo, Photos, find_photos, prepared_photos
from plant_models.deploy.trained import load_model
from plant_models.errors import PlantModelsError, some
from plant_models.evaluation.calibration import Calibration, judge
from plant_models.explanations.methods import METHODS, choose_methods, heatmaps
from plant_models.files import atomic, write_table
from plant_models.runs import Run
from plant_models.workflows.stored import RunLike, open_run

GRID_PHOTOS = 8
_COLUMNS = ["path", "method", "label", "confidence", "explained", "file", "status", "error", "unsure"]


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
    """Writes a PNG for each photo and method, and grids of the first photos. Returns `heatmaps.csv`, which lists them.

    Args:
        run: A run, or its folder.
        photos: Photos and folders of photos. One that cannot be read gets the status `error`.
        out: The folder to write to.
        method: Method names, "lrp" or "all". The default is the one that scored best for this model.
        target: The class to explain. The default is the predicted one.
        layer: The layer for Grad-CAM and Grad-CAM++.
        raw: Write each float map as a `.npy` too.
        seed: For LIME and SmoothGrad.
    """
    run, out = open_run(run), Path(out)
    methods = choose_methods(run.settings.model, method)
    wanted = None if target is None else _class_index(run, target)
    # Earlier heatmaps are not photos to explain.
    earlier = out.resolve() if (out / "heatmaps.csv").exists() else None
    paths = [path for path in find_photos(photos) if not (earlier and _is_heatmap(path, earlier))]
    model = load_model(run)
    from plant_models.explanations.subject import Subject
    from plant_models.reporting import overlays, panels
    from plant_models.workflows.cases import cases_of

    rows: list[dict[str, Any]] = []
    grids: dict[str, list[Any]] = defaultdict(list)
    names = _file_names(paths)
    subject, calibration = Subject(model, run.settings, layer, seed, features=True), Calibration.of(run)

    def readable_photos() -> Iterator[Photo]:
        for photo in track(prepared_photos(paths, run.preparation, overlays.display_size), "Explaining", len(paths)):
            if photo.error:
                rows.append({"path": str(photo.path), "status": "error", "error": photo.error})
            else:
                yield photo

    for case, batch in cases_of(subject, readable_photos(), methods, wanted):
        maps = {name: heatmaps(case, name) for name in methods}
        judged = judge(calibration, case.trace["logits"], case.trace["features"])
        for index, photo in enumerate(batch):
            p, unsure = judged["probabilities"][index], bool(judged["unsure"][index])
            label, explained = run.classes[p.argmax()], run.classes[case.targets[index]]
            verdict = f"{explained} ({p[case.targets[index]]:.0%})"
            if explained != label:
                verdict += f", predicted {label}"
            if unsure:
                verdict = f"Unsure. A guess: {verdict}"
            answer = {"path": str(photo.path), "label": label, "confidence": p.max(), "explained": explained}
            answer["unsure"] = unsure
            own = {name: maps[name][index] for name in methods}
            pictures = [panels.method_panel(case, index, photo.display, name, own[name], verdict) for name in methods]
            for name, picture in zip(methods, pictures, strict=True):
                file = f"{names[photo.path]}_{name}.png"
                overlays.save_picture(picture, out / file)
                rows.append(answer | {"method": name, "file": file, "status": "ok", "error": ""})
            if raw:
                for name, array in (own | panels.extra_arrays(case, index)).items():
                    with atomic(out / f"{names[photo.path]}_{name}.npy") as partial:
                        np.save(partial, array)
            if len(grids["methods"]) < GRID_PHOTOS:
                original = overlays.captioned(photo.display, [photo.path.name[-48:]])
                for name, row in ({"methods": pictures} | panels.extra_rows(case, index, photo.display)).items():
                    grids[name].append([original, *row])

    for name, grid in grids.items():
        overlays.save_picture(overlays.grid(grid), out / f"grid_{name}.png")
    table = pd.DataFrame(rows, columns=_COLUMNS)
    write_table(out / "heatmaps.csv", table)
    return table


def _class_index(run: Run, name: str) -> int:
    keys = [class_key(known) for known in run.classes]
    if class_key(name) not in keys:
        raise PlantModelsError(f"The model has no class {name!r}. Choose from {some(run.classes, 100)}.")
    return keys.index(class_key(name))


def _is_heatmap(path: Path, out: Path) -> bool:
    ending = path.stem.rpartition("_")[2]
    return path.parent.resolve() == out and (ending in METHODS or path.stem == f"grid_{ending}")


def _file_names(paths: list[Path]) -> dict[Path, str]:
    """Each photo's stem; where stems clash, with its folder before it and, if need be, its number."""
    names = {path: path.stem[:120] for path in paths}
    for longer in (lambda path, _: path.parent.name[:60], lambda _, number: number):
        counts = Counter(name.casefold() for name in names.values())
        names = {
            path: f"{longer(path, number)}_{name}" if counts[name.casefold()] > 1 else name
            for number, (path, name) in enumerate(names.items(), 1)
        }
    return names
