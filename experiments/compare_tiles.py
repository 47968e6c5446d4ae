"""What `dinov2` gains when it also sees four tiles of a photo, each with 1.7 times the detail.

    make compare-tiles [ARGS="--only season,maize"]

It takes the runs of `compare-sources` and the choosing halves, for the pairs whose second source has large photos.
"""

import hashlib
from itertools import product
from typing import Annotated

import numpy as np
import pandas as pd
import typer

import plant_models
from data_prep.catalogue import DEFAULT_FOLDER, DataFolder
from experiments.compare_sources import scores_on, second_source, trained_on
from experiments.source_pairs import standard_pairs
from experiments.study import RESULTS, keep_rows
from plant_models import cli
from plant_models.data.dataset import Dataset, model_input
from plant_models.data.photos import read_photo
from plant_models.workflows.calibrating import scorer

# Tiles overlap, so that a lesion on a seam is whole in one of them.
_TILE_SHARE = 0.6


def tiles_of(photos: Dataset) -> pd.Series:
    """Puts four tiles of each photo into the cache, and returns their keys."""
    keys = []
    for path, digest in photos.table[["path", "digest"]].to_numpy():
        picture = read_photo(photos.source.root / path)
        for left, top in product((0, 1 - _TILE_SHARE), repeat=2):
            box = np.array([left, top, left + _TILE_SHARE, top + _TILE_SHARE]) * (2 * picture.size)
            keys.append(hashlib.sha256(f"{digest} tile {box}".encode()).hexdigest())
            photos.store[keys[-1]] = model_input(picture.crop(tuple(box)), photos.preprocessing)
    return pd.Series(keys)


def compare(
    data: DataFolder = None,
    only: Annotated[str, typer.Option(help="Some of the six pairs, between commas.")] = "season,apple,maize",
) -> None:
    for pair in standard_pairs(data or DEFAULT_FOLDER, only):
        run = trained_on(pair, "dinov2")
        score, photos = scorer(run, plant_models.load_model(run)), second_source(pair, run, choosing=True)
        whole = score(photos, photos.table["digest"], "float32")["logits"]
        tiles = score(photos, tiles_of(photos), "float32")["logits"].reshape(len(whole), 4, -1)
        ways = {
            "whole photo": whole,
            "mean of the tiles": tiles.mean(axis=1),
            "best tile": tiles.max(axis=1),
            "whole photo and best tile": (whole + tiles.max(axis=1)) / 2,
        }
        rows = [
            {"way": way, "pair": pair.name} | scores_on(run, photos, run.task.probabilities(logits))
            for way, logits in ways.items()
        ]
        table = keep_rows(RESULTS / "compare-tiles.csv", pd.DataFrame(rows), ["way", "pair"])
        print(table.pivot(index="way", columns="pair", values="recall").to_string(float_format="{:.1%}".format))


if __name__ == "__main__":
    cli.run_command(lambda: typer.run(compare))
