"""How often each model says `unsure`: on its own test photos, on other crops, and on pictures of no leaf.

    make check-unsure [DATASET=apple2021]

It uses the runs of compare-models. The other crops are sugarcane and coffee, where the data folder has them.
"""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import skimage.data
from PIL import Image

import plant_models
from data_prep.catalogue import source_named
from data_prep.data_set import DataMissing
from experiments.compare_models import MODELS
from experiments.study import Study, run_study
from plant_models.data.photo_files import photos_under

OTHER_CROPS = ("sugarcane", "coffee")
PHOTOS_OF_EACH = 300


def no_leaves(folder: Path) -> list[Path]:
    """The sample pictures that come with scikit-image, twenty blank frames and twenty of noise."""
    rng = np.random.default_rng(0)
    for number, colour in enumerate([(0, 0, 0), (255, 255, 255), (60, 130, 50), *rng.integers(0, 256, (17, 3))]):
        Image.fromarray(np.full((240, 320, 3), colour, np.uint8)).save(folder / f"blank{number}.png")
        noise = rng.normal(colour, rng.uniform(10, 90), (240, 320, 3)).clip(0, 255)
        Image.fromarray(noise.astype(np.uint8)).save(folder / f"noise{number}.png")
    samples = [file for file in photos_under(Path(skimage.data.__file__).parent) if file.suffix in (".png", ".jpg")]
    return [*samples, *photos_under(folder)]


def check(study: Study) -> None:
    done = replace(study, name="compare-models").sweep(MODELS)
    with TemporaryDirectory() as scratch:
        strangers = {"no_leaf": no_leaves(Path(scratch))}
        for name in (name for name in OTHER_CROPS if name != study.source.name):
            with suppress(DataMissing):
                source = source_named(name, study.data)
                paths = source.table["path"].sample(frac=1, random_state=0)[:PHOTOS_OF_EACH]
                strangers[name] = [source.root / path for path in paths]
        rows = []
        for run in map(done.run, done.results.query("status == 'ok'")["run"]):
            predictor = plant_models.Predictor.open(run)
            row = {"seed": run.settings.seed, **run.table("calibration").iloc[-1]}
            for name, paths in strangers.items():
                statuses = plant_models.predict(predictor, paths)["status"]
                row |= {f"{name}_n": len(paths), f"{name}_unsure": (statuses == "unsure").mean()}
            rows.append(row)
    table = pd.DataFrame(rows)
    study.keep(table)
    print(table.set_index("model").filter(regex="unsure|^ece(_before)?$").to_string(float_format="{:.1%}".format))


if __name__ == "__main__":
    run_study("check-unsure", "apple2021", check)
