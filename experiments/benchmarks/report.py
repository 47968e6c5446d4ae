"""A finished run's figures, heatmaps and page, beside a script that draws the main figures with the usual libraries."""

from collections.abc import Iterator

import plant_models
from experiments.benchmarks.bench import LARGE, SMALL, Bench, Row, call_row, command_row, plainly
from plant_models.architectures.registry import architecture_of

_MODEL = "plantxvit-lite"


def measure(bench: Bench) -> Iterator[Row]:
    for count in (SMALL, LARGE):
        photos, options = bench.linked(count), {"model": _MODEL, "out": bench.folder(), "epochs": 1}
        run = plant_models.train(photos, **options)  # type: ignore[arg-type]
        page, shown = run.folder / "report.html", bench.linked(len(list(run.folder.glob("heatmaps/*"))))
        theirs = plainly("report", run.folder, shown, architecture_of(_MODEL).heatmap_layer, bench.folder())
        # `train` draws a finished run's report when it is missing.
        page.unlink()
        yield command_row("the report", f"{count:,}", bench.by_command("train", photos, **options), "a script", theirs)
        page.unlink()
        yield call_row("the report", f"{count:,}", bench.by_call("train", photos, **options), "a script", theirs)
