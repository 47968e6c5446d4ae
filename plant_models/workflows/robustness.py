"""A part of `evaluate`: accuracy on photos that were blurred, dimmed, tinted or compressed."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from plant_models.console import track
from plant_models.data.corruptions import CORRUPTIONS
from plant_models.data.dataset import Dataset
from plant_models.data.photos import read_photo
from plant_models.data.preprocessing import decoding_size, prepare, resize
from plant_models.data.stream import Photo
from plant_models.deploy.predictor import Predictor
from plant_models.evaluation.intervals import share_interval
from plant_models.evaluation.reliability import answered_metrics
from plant_models.parallel import parallel_map

MAX_PHOTOS = 200
# Thirteen passes of a large model over that many would take a quarter of an hour on a CPU.
LARGE_MODEL_PHOTOS = 40


def robustness_table(predictor: Predictor, dataset: Dataset, large_model: bool) -> pd.DataFrame:
    """A row for the unaltered photos, then one for each change and amount, all on the same photos."""
    # In order of content, which is as good as random.
    photos = dataset.table.sort_values("digest").head(LARGE_MODEL_PHOTOS if large_model else MAX_PHOTOS)
    steps = [(name, amount) for name, change in CORRUPTIONS.items() for amount in change.amounts]
    preprocessing = predictor.preprocessing

    def versions(path: Path) -> list[Photo]:
        # Altered at the model's size, so that an amount means the same for every camera.
        picture = Image.fromarray(resize(read_photo(path, decoding_size(preprocessing)), preprocessing.size))
        altered = [picture, *(CORRUPTIONS[name].apply(picture, amount) for name, amount in steps)]
        return [Photo(path, prepare(each, preprocessing)) for each in altered]

    paths = (dataset.source.root / path for path in photos["path"])
    stream: Iterator[Photo] = chain.from_iterable(parallel_map(versions, paths, ahead=4))
    answers = track(predictor.answers_to(stream), "Testing robustness", len(photos) * (len(steps) + 1))
    labels = np.repeat(photos["label"].to_numpy(), len(steps) + 1)
    given = [
        (predictor.task.decode(answer.probabilities) == label, answer.status == "unsure")
        for answer, label in zip(answers, labels, strict=True)
    ]
    correct, unsure = np.reshape(given, (len(photos), -1, 2)).T

    rows = []
    for (name, amount), right, doubted in zip([("none", np.nan), *steps], correct, unsure, strict=True):
        low, high = share_interval(right, photos["group"].to_numpy())
        unit = CORRUPTIONS[name].unit if name in CORRUPTIONS else ""
        scores = {"n": len(right), "accuracy": right.mean(), "accuracy_low": low, "accuracy_high": high}
        rows.append({"change": name, "amount": amount, "unit": unit} | scores | answered_metrics(right, doubted))
    return pd.DataFrame(rows)
