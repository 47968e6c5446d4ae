"""What the `train-`, `explain-` and `export-` targets of the Makefile run."""

from pathlib import Path
from typing import Any

import typer

import plant_models
from data_prep.catalogue import DataFolder, source_named
from data_prep.data_set import DataMissing
from plant_models import PlantModelsError, cli
from plant_models.cli_options import DeviceName, given, with_settings
from plant_models.console import log
from plant_models.registry import MODELS
from plant_models.settings import SAMPLE, data_options
from plant_models.workflows.cpu_kernels import choose_for_training
from plant_models.workflows.stored import own_photos

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)

_FIRST_TARGET = "plantxvit-apple"


def split_target(target: str) -> tuple[str, str]:
    """`gcn-gat-plantvillage-apple` as its model and its data set. Both have hyphens, so the longest model wins."""
    for model in sorted(MODELS, key=len, reverse=True):
        if target.startswith(f"{model}-"):
            return model, target.removeprefix(f"{model}-")
    raise PlantModelsError(f"{target!r} is not MODEL-DATASET. The models are {', '.join(MODELS)}.")


@app.command()
@with_settings
def train(
    target: str,
    data: DataFolder = None,
    out: cli.RunOut = None,
    overwrite: cli.Overwrite = False,
    figures: cli.Figures = True,
    tensorboard: cli.Tensorboard = False,
    finish: cli.Finish = False,
    device: DeviceName = None,
    **options: Any,
) -> None:
    """Train, and export a SavedModel. Only the README's first command may fall back on the sample."""
    model, name = split_target(target)
    choose_for_training(model)
    from plant_models.deploy.keras_runtime import keeping_trained_model  # starts Keras, so it follows that and --device

    try:
        source = source_named(name, data, **data_options(given(options)))
    except DataMissing as missing:
        if data or target != _FIRST_TARGET:
            raise
        log.warning(f"{missing}\nFor now, this trains on the sample: leaves drawn by code, not Apple.\n")
        source = source_named(SAMPLE, data)
    with keeping_trained_model():
        run = plant_models.train(
            source, model, out, overwrite=overwrite, figures=figures, tensorboard=tensorboard, finish=finish,
            **given(options),
        )  # fmt: skip
        if not (run.folder / "saved_model").exists() and run.device["backend"] == "tensorflow":
            cli.export(run.folder)
    cli.print_run(run)


@app.command()
@with_settings
def explain(
    target: str, data: DataFolder = None, method: str = "all", device: DeviceName = None, **options: Any
) -> None:
    """Explain a test photo of each class, after training if need be."""
    run = _trained(target, data, options)
    root, tested = own_photos(run, ("test",))
    photos = [str(root / path) for path in tested.drop_duplicates("label")["path"]]
    cli.explain(run.folder, photos, run.folder / "explanations", method)


@app.command()
@with_settings
def export(
    target: str,
    data: DataFolder = None,
    format: str = "savedmodel",
    out: Path | None = None,
    quantise: cli.Quantise = False,
    device: DeviceName = None,
    **options: Any,
) -> None:
    """Export, after training if need be."""
    cli.export(_trained(target, data, options).folder, format, out, quantise)


def _trained(target: str, data: Path | None, options: dict[str, Any]) -> plant_models.Run:
    model, name = split_target(target)
    return plant_models.train(source_named(name, data, **data_options(given(options))), model, **given(options))


if __name__ == "__main__":
    cli.run_command(app)
