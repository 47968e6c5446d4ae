"""What the `data-`, `train-`, `explain-` and `export-` targets of the Makefile run."""

from pathlib import Path
from typing import Annotated, Any

import typer

import plant_models
from data_prep.catalogue import DEFAULT_FOLDER, data_set_named, source_named, split_target
from data_prep.data_set import DataMissing
from data_prep.downloads import unpack
from plant_models import cli
from plant_models.backend import start
from plant_models.console import log
from plant_models.files import atomic
from plant_models.settings import SAMPLE, TrainOptions
from plant_models.workflows.stored import own_photos

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)

DataFolder = Annotated[Path | None, typer.Option(help="The folder that holds the data sets. Default: data.")]
_FIRST_TARGET = "plantxvit-apple"


@app.command()
def get(name: str, data: DataFolder = None, archive: Path | None = None) -> None:
    """Download a data set, or unpack the user's own copy, and check its counts."""
    data_set, data = data_set_named(name), data or DEFAULT_FOLDER
    folder = data_set.folder(data)
    if folder.exists() and any(folder.iterdir()):
        print(f"{folder} is there already, and is left as it is.")
    elif archive or data_set.download:
        print(f"Getting {name} from {archive or data_set.origin}", flush=True)
        with atomic(folder) as partial:
            if archive:
                unpack(archive, partial)
            elif data_set.download:
                data_set.download(partial)
    table = data_set.source(data).table
    counts = {"photos": (len(table), data_set.photos), "classes": (table["label"].nunique(), data_set.classes)}
    for what, (found, published) in counts.items():
        verdict = (
            ""
            if published is None
            else ", as published"
            if found == published
            else f", but {published:,} are published"
        )
        print(f"{found:,} {what}{verdict}")
    print(f"Cite: {data_set.citation}\nLicence: {data_set.licence}")


@app.command()
@cli.with_options(TrainOptions)
def train(
    target: str,
    data: DataFolder = None,
    out: cli.RunOut = None,
    overwrite: cli.Overwrite = False,
    figures: cli.Figures = True,
    **options: Any,
) -> None:
    """Train, and export a SavedModel. Only the README's first command may fall back on the sample."""
    model, name = split_target(target)
    try:
        source = source_named(name, data)
    except DataMissing as missing:
        if data or target != _FIRST_TARGET:
            raise
        log.warning(f"{missing}\nFor now, this trains on the sample: leaves drawn by code, not Apple.\n")
        source = source_named(SAMPLE, data)
    run = plant_models.train(source, model, out, overwrite=overwrite, figures=figures, **cli.given(options))
    if not (run.folder / "saved_model").exists() and start().backend == "tensorflow":
        cli.export(run.folder)
    cli.print_run(run)


@app.command()
@cli.with_options(TrainOptions)
def explain(target: str, data: DataFolder = None, method: str = "all", **options: Any) -> None:
    """Explain a test photo of each class, after training if need be."""
    run = _trained(target, data, options)
    root, tested = own_photos(run, ("test",))
    photos = [str(root / path) for path in tested.drop_duplicates("label")["path"]]
    cli.explain(run.folder, photos, run.folder / "explanations", method)


@app.command()
@cli.with_options(TrainOptions)
def export(
    target: str,
    data: DataFolder = None,
    format: str = "savedmodel",
    out: Path | None = None,
    quantise: cli.Quantise = False,
    **options: Any,
) -> None:
    """Export, after training if need be."""
    cli.export(_trained(target, data, options).folder, format, out, quantise)


def _trained(target: str, data: Path | None, options: dict[str, Any]) -> plant_models.Run:
    model, name = split_target(target)
    return plant_models.train(source_named(name, data), model, **cli.given(options))


if __name__ == "__main__":
    cli.run_command(app)
