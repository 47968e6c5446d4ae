"""Each accuracy that the papers publish, beside ours on held-out photos of the same data set.

    make compare-papers [ARGS="--only maize,sugarcane --model cbam-vgg16"]

A data set of which DATA holds under half is not reproduced. `--model` may name a model that no paper has, too.
"""

from typing import Annotated, Any

import pandas as pd
import typer

import plant_models
from data_prep.catalogue import DATA_SETS, DataFolder, data_set_named, source_named
from data_prep.data_set import DataMissing, DataSet
from experiments.study import RESULTS, keep_rows
from plant_models import Run, cli
from plant_models.cli_options import given, with_settings
from plant_models.data.sources import Source


@with_settings
def compare(
    data: DataFolder = None,
    only: Annotated[str | None, typer.Option(help="Some of the data sets, between commas.")] = None,
    model: Annotated[str | None, typer.Option(help="Models between commas. Default: each set's published.")] = None,
    **options: Any,
) -> None:
    names = only.split(",") if only else [name for name, each in DATA_SETS.items() if each.published]
    for data_set in map(data_set_named, names):
        source = most_of(data_set, data)
        if source is None:
            print(f"{data_set.name}: not reproduced, since the data folder lacks most of its photos.")
            continue
        for name in model.split(",") if model else data_set.published:
            run = plant_models.train(source, name, figures=False, **given(options))
            row = pd.DataFrame([beside_paper(run, data_set, source)])
            keep_rows(RESULTS / "compare-papers.csv", row, ["data", "model", "recipe", "changed"])
            print(row.to_string(index=False, float_format="{:.4f}".format, na_rep=""))


def most_of(data_set: DataSet, data: DataFolder) -> Source | None:
    try:
        source = source_named(data_set.name, data)
    except DataMissing:
        return None
    return source if 2 * len(source.table) >= (data_set.photos or 0) else None


def beside_paper(run: Run, data_set: DataSet, source: Source) -> dict[str, Any]:
    tested, published = run.metrics.loc["test"], data_set.published.get(run.settings.model)
    return {
        "data": data_set.name,
        "model": run.settings.model,
        "recipe": run.settings.recipe,
        "epochs": run.settings.epochs,
        "changed": " ".join(f"{name}={value}" for name, value in sorted(run.options.items())) or None,
        "photos": len(source.table),
        "published_photos": data_set.photos,
        "classes": len(run.classes),
        "published_classes": data_set.classes,
        "published_accuracy": published and published / 100,
        **tested[["n", "accuracy", "accuracy_low", "accuracy_high"]],
    }


if __name__ == "__main__":
    cli.run_command(lambda: typer.run(compare))
