"""What `unsure` does with harmless changes to a photo, and with a disease that the model never learned.

    make check-unsure [DATASET=sugarcane] [ARGS="--model dinov2 --photos 200 --no-left-out"]

Leaving each disease out trains a run for each. `make compare-sources` covers other sources, crops and no leaf.
"""

import io
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pandas as pd
import typer
from PIL import Image, ImageEnhance, ImageOps

import plant_models
from data_prep.catalogue import DataFolder, source_named
from experiments.compare_sources import answers_to
from experiments.study import RESULTS, keep_rows
from plant_models import Predictor, Run, cli
from plant_models.class_roles import healthy_classes
from plant_models.cli_options import given, with_settings
from plant_models.data.dataset import prepare_dataset
from plant_models.data.photos import read_photo
from plant_models.data.preprocessing import prepare
from plant_models.data.sources import Source
from plant_models.data.stream import Photo
from plant_models.runs import folder_suffix, model_slug
from plant_models.settings import SAMPLE
from plant_models.workflows.stored import own_photos


def _cropped(picture: Image.Image) -> Image.Image:
    """The middle, with sides of 4 to 3."""
    short = min(min(picture.size), max(picture.size) * 3 // 4)
    return ImageOps.fit(
        picture, (short * 4 // 3, short) if picture.width >= picture.height else (short, short * 4 // 3)
    )


def _compressed(picture: Image.Image) -> Image.Image:
    picture.save(file := io.BytesIO(), "JPEG", quality=40)
    return Image.open(file)


# From a picture and the model's input size.
HARMLESS: dict[str, Callable[[Image.Image, int], Image.Image]] = {
    "none": lambda picture, size: picture,
    "quarter turn": lambda picture, size: picture.transpose(Image.Transpose.ROTATE_90),
    "mirror": lambda picture, size: ImageOps.mirror(picture),
    "4:3 crop": lambda picture, size: _cropped(picture),
    "nearest-neighbour resize": lambda picture, size: picture.resize((size, size), Image.Resampling.NEAREST),
    "Lanczos resize": lambda picture, size: picture.resize((size, size), Image.Resampling.LANCZOS),
    "JPEG quality 40": lambda picture, size: _compressed(picture),
    "65% brightness": lambda picture, size: ImageEnhance.Brightness(picture).enhance(0.65),
}


def harmless_changes(run: Run, count: int) -> Iterator[dict[str, Any]]:
    root, tested = own_photos(run, ("test",))
    predictor, paths = Predictor.open(run), [root / path for path in tested.sort_values("digest")["path"][:count]]
    labels = {}
    for name, change in HARMLESS.items():
        pictures = (change(read_photo(path), run.preprocessing.size) for path in paths)
        answers = list(predictor.answers_to(Photo(root, prepare(picture, run.preprocessing)) for picture in pictures))
        labels[name] = np.array([run.task.decode(answer.probabilities) for answer in answers])
        unsure = np.mean([answer.status == "unsure" for answer in answers])
        yield {"test": name, "n": len(paths), "unsure": unsure, "changed": (labels[name] != labels["none"]).mean()}


def left_out_diseases(source: Source, whole: Run, folder: Path, settings: dict[str, Any]) -> Iterator[dict[str, Any]]:
    healthy = healthy_classes(whole.classes, whole.settings.healthy)
    for disease in (name for name in whole.classes if name not in healthy):
        known, unknown = (
            replace(source, table=source.table[(source.table["label"] == disease) == side].reset_index(drop=True))
            for side in (False, True)
        )
        out = folder / f"without-{model_slug(disease)}"
        run = plant_models.train(known, whole.settings.model, out, figures=False, **settings)
        answers = answers_to(run, prepare_dataset(unknown, run.preprocessing), run.settings.precision)
        passed = np.isin(run.task.decode(answers["probabilities"]), healthy) & ~answers["unsure"]
        yield {
            "test": f"without {disease}",
            "n": len(passed),
            "unsure": answers["unsure"].mean(),
            "called_healthy": passed.mean(),
        }


@with_settings
def check(
    dataset: str = "sugarcane",
    data: DataFolder = None,
    model: str = "dinov2",
    photos: Annotated[int, typer.Option(help="The test photos to change, or 0.")] = 100,
    left_out: Annotated[bool, typer.Option(help="Leave each disease out of training in turn.")] = True,
    **options: Any,
) -> None:
    source, settings = source_named(dataset, data), given(options)
    name = f"{model_slug(model)}-{source.name}{folder_suffix(sorted(settings.items()))}"
    run = plant_models.train(source, model, figures=False, **settings)
    rows = list(harmless_changes(run, photos)) if photos else []
    rows += left_out_diseases(source, run, Path("runs") / f"check-unsure-{name}", settings) if left_out else []
    table = pd.DataFrame(rows)
    if dataset != SAMPLE:
        keep_rows(RESULTS / "check-unsure.csv", table.assign(run=name), ["run", "test"])
    print(table.to_string(index=False, float_format="{:.1%}".format, na_rep=""))


if __name__ == "__main__":
    cli.run_command(lambda: typer.run(check))
