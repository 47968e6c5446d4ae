"""`explain`, `audit`, `measure` and `export`, each beside plain Keras or the usual library."""

import time
from collections.abc import Iterator

import plant_models
from experiments.benchmarks.bench import LARGE, LITE, SMALL, Bench, Row, by_command, command_row, described, plainly


def explain(bench: Bench) -> Iterator[Row]:
    lite, folder = bench.run(LITE), bench.linked(SMALL)
    theirs = plainly("gradcam", lite.model_file, lite.spec.heatmap_layer, folder, bench.folder())
    began = time.perf_counter()
    count = len(plant_models.explain(lite, folder, bench.folder(), "gradcam"))
    taken = time.perf_counter() - began
    yield Row("explain gradcam", str(count), "s, call", taken, "tf-explain GradCAM", theirs.told["seconds"])


def audit(bench: Bench) -> Iterator[Row]:
    folder = bench.linked(LARGE)
    ours, rival = by_command("audit", folder, "--out", bench.folder()), bench.rival("cleanvision_time", folder)
    yield command_row("audit", described(folder), ours, "CleanVision, copies only", rival)


def measure(bench: Bench) -> Iterator[Row]:
    folder = bench.linked(SMALL)
    ours = by_command("measure", folder, "--csv", bench.folder() / "severity.csv")
    yield command_row("measure", described(folder), ours, "", None)


def export(bench: Bench) -> Iterator[Row]:
    run = bench.run(LITE)
    ours, theirs = by_command("export", run.folder), plainly("export", run.folder, bench.folder())
    yield command_row("export savedmodel, checked", LITE, ours, "model.export, unchecked", theirs)
