"""`measure` against painted masks, beside a plain colour threshold and PlantCV's naive Bayes.

    python -m experiments.compare_severity --data DATA --rivals rivals/bin/python

Leaves come in the order of `score-heatmaps`. Every method learns from a set's first 20 masks. The first 50 coffee
leaves served to choose our settings, so the other 100 are scored. Times are CPU seconds. About a minute.
"""

import hashlib
import json
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pandas as pd
import typer

from data_prep.catalogue import DEFAULT_FOLDER
from experiments.study import RESULTS, Rivals
from plant_models import cli
from plant_models.data.photo_files import photos_under
from plant_models.data.photos import read_photo
from plant_models.files import write_table
from plant_models.severity.colour_rule import segment_by_colour
from plant_models.severity.leaf import NoLeaf
from plant_models.severity.learning import learn
from plant_models.severity.measurement import Measurement, Segmenter
from plant_models.severity.painted import read_examples
from plant_models.severity.regions import filled

EXAMPLES = 20
# The photos, their masks, and how many leaves to pass over before scoring.
SETS = {"coffee": ("coffee/test", "coffee_masks", 50), "potato": ("potato_lesions", "potato_lesions_masks", EXAMPLES)}
Percent = Callable[[np.ndarray], float]


def concordance(one: np.ndarray, other: np.ndarray) -> float:
    """Lin's."""
    return 2 * np.cov(one, other, bias=True)[0, 1] / (one.var() + other.var() + (one.mean() - other.mean()) ** 2)


def painted_percent(file: Path) -> float:
    mask = np.asarray(read_photo(file)) > 100
    return 100 * mask[..., 0].sum() / mask.any(axis=-1).sum()


def ours(segment: Segmenter) -> Percent:
    def percent(photo: np.ndarray) -> float:
        try:
            return Measurement.of(photo, segment).percent_diseased
        except NoLeaf:
            return np.nan

    return percent


def colour_threshold(examples: dict[Path, Path]) -> Percent:
    """Otsu's cut on b* finds the leaf. Its lesions lie beyond the cut on hue or a* that suits the examples best."""

    def percents(photo: np.ndarray) -> np.ndarray:
        _, a, b = cv2.split(cv2.cvtColor(photo, cv2.COLOR_RGB2LAB))
        leaf = filled(cv2.threshold(b, 0, 1, cv2.THRESH_OTSU)[1] > 0)
        hue = (cv2.cvtColor(photo, cv2.COLOR_RGB2HSV)[..., 0][leaf].astype(int) + 50) % 180  # from purple, through red
        counts = [np.bincount(values, minlength=256).cumsum() for values in (hue, 255 - a[leaf])]
        return 100 * np.concatenate(counts) / max(leaf.sum(), 1)

    truth = np.array([painted_percent(mask) for mask in examples.values()])
    by_cut = np.array([percents(np.asarray(read_photo(photo))) for photo in examples]).T
    best = np.argmax([concordance(each, truth) for each in by_cut])
    return lambda photo: percents(photo)[best]


def timed(prepare: Callable[[], Percent], photos: list[Path]) -> dict[str, Any]:
    began = time.process_time()
    percent, learned = prepare(), time.process_time()
    percents = [percent(np.asarray(read_photo(photo))) for photo in photos]
    return {"percents": percents, "learning": learned - began, "measuring": time.process_time() - learned}


def whole_command(*command: object) -> tuple[str, float]:
    """What it prints, and its CPU seconds, with starting Python."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    printed = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=True).stdout
    return printed, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def methods(examples: dict[Path, Path], photos: list[Path], rivals: Path | None, scratch: Path) -> dict[str, Any]:
    done = {
        "measure": timed(lambda: ours(segment_by_colour), photos),
        "measure --masks": timed(lambda: ours(learn(read_examples(examples), len(examples))), photos),
        "colour threshold": timed(lambda: colour_threshold(examples), photos),
    }
    for photo, mask in examples.items():
        shutil.copy(photo, scratch)
        shutil.copy(mask, scratch / f"{photo.stem}_mask.png")
    for name, options in (("measure", []), ("measure --masks", ["--masks", scratch])):
        done[name]["command"] = whole_command(sys.executable, "-m", "plant_models", "measure", *photos, *options)[1]
    if rivals:
        (job := scratch / "job.json").write_text(
            json.dumps({"examples": list(examples.items()), "photos": photos}, default=str)
        )
        printed, seconds = whole_command(rivals, Path(__file__).parent / "rivals/plantcv_bayes.py", job)
        done["PlantCV naive Bayes"] = json.loads(printed) | {"command": seconds}
    return done


def scores(done: dict[str, Any], truth: np.ndarray) -> dict[str, float]:
    """The photos after those of `truth` are healthy leaves."""
    found, healthy = np.split(np.array(done["percents"]), [len(truth)])
    measured = ~np.isnan(found)
    errors = (found - truth)[measured]
    row = {
        "leaves": len(found),
        "measured": measured.sum(),
        "concordance": concordance(found[measured], truth[measured]),
    }
    row |= {"mean_error": errors.mean(), "mean_absolute_error": abs(errors).mean(), "mean_painted": truth.mean()}
    if len(healthy):
        row |= {"healthy": len(healthy), "healthy_under_1": (healthy < 1).sum(), "healthy_mean": np.nanmean(healthy)}
    return row | {
        "milliseconds_a_photo": 1000 * done["measuring"] / len(done["percents"]),
        "learning_seconds": done["learning"],
        "command_seconds": done.get("command", np.nan),
    }


def compare(data: Path = DEFAULT_FOLDER, rivals: Rivals = None) -> None:
    rows = []
    for name, (folder, mask_folder, skipped) in SETS.items():
        photos = sorted(photos_under(data / folder), key=lambda path: hashlib.sha256(path.stem.encode()).digest())
        masks = [(photo, mask) for photo in photos if (mask := data / mask_folder / f"{photo.stem}.png").exists()]
        scored, healthy = dict(masks[skipped:]), [photo for photo in photos if photo.parent.name == "healthy"]
        truth = np.array([painted_percent(mask) for mask in scored.values()])
        with tempfile.TemporaryDirectory() as scratch:
            done = methods(dict(masks[:EXAMPLES]), [*scored, *healthy], rivals, Path(scratch))
        rows += [{"data": name, "method": method} | scores(each, truth) for method, each in done.items()]
    table = pd.DataFrame(rows).round(3)
    write_table(RESULTS / "compare-severity.csv", table)
    print(table.to_string(index=False))


if __name__ == "__main__":
    cli.run_command(lambda: typer.run(compare))
