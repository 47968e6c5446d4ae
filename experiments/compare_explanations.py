"""Every explanation method that a model has, scored against lesion masks beside four controls.

    make compare-explanations [DATASET=coffee] [ARGS="--model gcn,gat --method evidence"]

A third of the masked test leaves are for choosing among the fast methods, and the rest give the table.
Each model's rows replace its earlier ones. An image model takes about a quarter of an hour on 2 cores.
"""

from pathlib import Path
from typing import Annotated, Any

import pandas as pd
import typer

import plant_models
from data_prep import coffee
from data_prep.catalogue import DEFAULT_FOLDER, DataFolder, source_named
from experiments.study import RESULTS, TRIAL, keep_rows
from plant_models import PlantModelsError, Run, __version__, cli
from plant_models.cli_options import given, with_settings
from plant_models.settings import SAMPLE, data_options

_MODELS = "plantxvit,plantxvit-lite,cbam-vgg16,gcn,gat,gcn-gat"
# A default must be quick enough to run on a whole folder.
_NOT_DEFAULTS = ("control", "lime", "occlusion", "smoothgrad", "integrated-gradients")


@with_settings
def compare(
    dataset: str = "coffee",
    data: DataFolder = None,
    model: Annotated[str, typer.Option(help="Models between commas.")] = _MODELS,
    method: Annotated[str, typer.Option(help="Methods between commas.")] = "all",
    **options: Any,
) -> None:
    settings = (TRIAL if dataset == SAMPLE else {}) | given(options)
    source, masks = source_named(dataset, data, **data_options(settings)), _masks(dataset, data or DEFAULT_FOLDER)
    for name in model.split(","):
        run = plant_models.train(source, name, figures=False, **settings)
        scores = _scores(run, method, masks, *((10, 3) if dataset == SAMPLE else (50, 20)))
        print(run.title, scores.select_dtypes("number").to_string(float_format="{:.2f}".format), sep="\n")
        if dataset != SAMPLE:
            rows = scores.reset_index().assign(release=__version__)
            keep_rows(RESULTS / f"compare-explanations-{dataset}.csv", rows, ["model", "method", "recipe"])


def _masks(dataset: str, data: Path) -> Path | None:
    if dataset == SAMPLE:  # it brings its own
        return None
    masks = coffee.masks(data) if dataset == "coffee" else data / f"{dataset}_masks"
    if not (masks and masks.is_dir()):
        raise PlantModelsError(f"This study needs lesion masks in {data / f'{dataset}_masks'}, named as their photos.")
    return masks


def _scores(run: Run, method: str, masks: Path | None, choosing: int, slow: int) -> pd.DataFrame:
    out = run.folder / "heatmap-scores"
    scores = plant_models.score_heatmaps(
        run, out, method, masks=masks, skip=choosing, limit=2 * choosing, slow_limit=slow
    )
    fast = [name for name in scores.index if not name.startswith(_NOT_DEFAULTS)]
    choice = plant_models.score_heatmaps(run, out / "choice", fast, masks=masks, limit=choosing, slow_limit=0)
    return scores.assign(hit_when_choosing=choice["hit"], default=(scores.index == run.spec.default_method).astype(int))


if __name__ == "__main__":
    cli.run_command(lambda: typer.run(compare))
