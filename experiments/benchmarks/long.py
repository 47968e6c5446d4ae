"""Whole trainings on whole data sets, from a cold cache. Each takes too long for `make benchmark`."""

import sys
from collections.abc import Iterator
from pathlib import Path

import plant_models
from data_prep.catalogue import DEFAULT_FOLDER, source_named
from experiments.benchmarks.bench import Bench, Cost, Row, by_command, command_row, cost_of, empty_cache, release_of
from experiments.compare_lite import RIVAL, finetune_timm
from plant_models import PlantModelsError
from plant_models.files import read_table

_TARGET = "plantxvit-apple2021"
_TIMM_EPOCHS, _SECONDS_TO_LEARN_ITS_PACE = 5, 30  # five epochs, as in compare-lite


def main_command(bench: Bench) -> Iterator[Row]:
    """What `make train-plantxvit-apple2021` runs once it has installed."""

    def timed(checkout: Path) -> tuple[Cost, float]:
        module = "experiments.make_targets" if (checkout / "experiments/make_targets.py").exists() else "data_prep"
        out, data = bench.folder(), bench.data or DEFAULT_FOLDER.absolute()
        empty_cache()
        cost = cost_of(sys.executable, "-m", module, "train", _TARGET, "--data", data, "--out", out, checkout=checkout)
        return cost, read_table(out / "metrics.csv").set_index("split")["accuracy"]["test"]

    plant_models.build_model("plantxvit", 2, image_size=32)  # fetches its weights before anything is timed
    # The earlier release goes first, since it is the one that may lack a library.
    theirs, before = timed(bench.earlier) if bench.earlier else (None, None)
    ours, accuracy = timed(Path(plant_models.__file__).parents[1])
    note = f"Test accuracy {accuracy:.1%}" + (f", beside {before:.1%}." if theirs else ".")
    against = f"{release_of(bench.earlier)}, with its own recipe" if theirs else ""
    yield command_row(f"make train-{_TARGET}", "all of apple2021", ours, against, theirs, note)


def dinov2_to_timm(bench: Bench) -> Iterator[Row]:
    if not bench.rivals:
        raise PlantModelsError("dinov2-to-timm needs --rivals. See docs/benchmarks.md.")
    source, timm = source_named("sugarcane", bench.data), None
    for backbone in ("small", "base"):
        plant_models.build_model("dinov2", 2, image_size=28, backbone=backbone)
        out = bench.folder()
        options = "--model", "dinov2", "--set", f"backbone={backbone}", "--no-figures", "--out", out
        ours = by_command("train", source.location, *options)
        run = plant_models.Run.open(out)
        if timm is None:
            # Its schedule follows the clock, so a short trial tells how long its epochs will take.
            pace = finetune_timm(bench.rivals, source, run, _SECONDS_TO_LEARN_ITS_PACE, bench.folder() / "timm.npz")
            seconds = float(_TIMM_EPOCHS * pace["seconds"] / pace["epochs"])
            timm = finetune_timm(bench.rivals, source, run, seconds, bench.folder() / "timm.npz")
        accuracy, final = run.metrics.loc["test", "accuracy"], timm["correct"].mean()
        note = (
            f"Test accuracy {accuracy:.1%}, which {'reaches' if accuracy >= final - 1e-6 else 'falls short of'} timm's "
            f"{final:.1%} after {timm['epochs']:.0f} epochs. Ours is the whole command, and timm's only its training."
        )
        yield Row(
            f"train dinov2 {backbone}", "all of sugarcane", "s", ours.seconds, f"{RIVAL}, another recipe",
            float(timm["seconds"]), ours.megabytes, note=note,
        )  # fmt: skip
