"""Several diseases on a leaf, beside each combination as a class of its own; and grades of severity.

    make compare-tasks [ARGS="--only coffee-grade --model plantxvit-lite"]

It needs `apple2021_multi`, or BRACOL with `coffee_labels.csv` (image,split,diseases,severity), in the data folder.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pandas as pd
import typer

import plant_models
from data_prep.catalogue import DEFAULT_FOLDER, DataFolder, source_named
from experiments.study import RESULTS, keep_rows
from plant_models import Run, cli
from plant_models.cli_options import given, with_settings
from plant_models.data.sources import Source, read_source
from plant_models.evaluation.metrics import split_metrics
from plant_models.runs import folder_suffix, model_slug
from plant_models.tasks import MultiLabel

_SCORES = ["n", "accuracy", "f1", "photo_f1", "photo_f1_several", "quadratic_kappa", "mean_error", "within_one"]


@with_settings
def compare(
    data: DataFolder = None,
    model: str = "dinov2",
    only: Annotated[str, typer.Option(help="Between commas.")] = "apple,coffee,coffee-grade",
    **options: Any,
) -> None:
    data, settings = data or DEFAULT_FOLDER, given(options)
    sources: dict[str, Callable[[], Source]] = {
        "apple": lambda: source_named("apple2021_multi", data),
        "coffee": lambda: read_source(data / "coffee_labels.csv", label_column="diseases"),
        "coffee-grade": lambda: read_source(data / "coffee_labels.csv", label_column="severity"),
    }
    study = f"compare-tasks-{model_slug(model)}{folder_suffix(sorted(settings.items()))}"
    for name in only.split(","):
        task, source, folder = (
            "grade" if "grade" in name else MultiLabel.name,
            sources[name](),
            Path("runs", study, name),
        )
        run = plant_models.train(source, model, folder / task, task=task, figures=False, **settings)
        rows = [{"task": task} | run.metrics.loc["test"].to_dict()]
        if task == MultiLabel.name:
            rows.append({"task": "a class for each combination"} | _as_combinations(source, run, folder, settings))
        columns = [f"{score}{end}" for score in _SCORES for end in ("", "_low", "_high")]
        table = pd.DataFrame(rows).assign(data=name).filter(["data", "task", *columns])
        table = keep_rows(RESULTS / f"{study}.csv", table, ["data", "task"])
    print(table.filter(["data", "task", *_SCORES]).to_string(index=False, float_format="{:.3f}".format, na_rep=""))


def _as_combinations(source: Source, run: Run, folder: Path, settings: dict[str, Any]) -> dict[str, float]:
    """A single-label model on the same split, scored as a multi-label one."""
    photos = run.photos[["path", "label", "group", "split"]]
    # A combination that training lacks cannot be a class. Its test photos still count.
    is_class = photos["label"].isin(photos["label"][photos["split"] == "train"])
    filler = photos["label"][photos["split"] == "train"].mode()[0]
    table = photos.assign(label=photos["label"].where(is_class, filler))[is_class | (photos["split"] == "test")]
    same = Source(source.name, source.location, source.root, table.reset_index(drop=True))
    single = plant_models.train(same, run.settings.model, folder / "combinations", figures=False, **settings)
    tested = run.photos_in("test").merge(single.table("predictions")[["path", "predicted"]], on="path")
    named = run.task.presence(tested["predicted"]).astype(np.float64)
    return split_metrics(run.task, tested["label"], named, tested["group"].to_numpy())


if __name__ == "__main__":
    cli.run_command(lambda: typer.run(compare))
