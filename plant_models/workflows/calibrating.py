"""Scoring a model that was just trained on its photos and on views of them, and setting its limits from those."""

from collections.abc import Callable
from functools import cache
from typing import Any

import cv2
import numpy as np
import pandas as pd

from plant_models.data.cached_views import cached_views, validation_views
from plant_models.data.dataset import Dataset
from plant_models.data.quality import photo_quality
from plant_models.deploy.keras_runtime import keras_network
from plant_models.evaluation.calibration import Calibration
from plant_models.evaluation.limits import Scored, fit_calibration
from plant_models.inputs import IMAGE
from plant_models.runs import Run
from plant_models.training.frozen_features import cut, feature_cache, fill
from plant_models.workflows.scoring import infer

# For a model that was not trained on views. A very small set gets fewer.
_TRAINING_VIEWS = 240
_BLURRED_PHOTOS = 50
_BLUR = 0.01  # a Gaussian's deviation, as a share of the side

Scorer = Callable[[Dataset, pd.Series, str], dict[str, np.ndarray]]


def scorer(run: Run, model: Any) -> Scorer:
    """From a data set, digests and a precision to their `Outputs`.

    Where the spec has a `cached_layer` that never trained, its outputs come from the cache, in that precision.
    """
    network, layer = keras_network(run, model), run.spec.cached_layer
    frozen = layer and layer == run.settings.frozen_through and not run.settings.unfrozen_epochs
    stem = cut(model, str(layer))[0] if frozen else None
    cache_for = cache(lambda store, precision: feature_cache(stem, store, precision))

    def score(dataset: Dataset, digests: pd.Series, precision: str) -> dict[str, np.ndarray]:
        stores = [dataset.store]
        if stem is not None and fill(features := cache_for(dataset.store, precision), stem, dataset.store, digests):
            stores.append(features)
        return infer(run, network, stores, list(digests))

    return score


def score_and_calibrate(run: Run, model: Any, dataset: Dataset) -> tuple[dict[str, np.ndarray], Calibration]:
    """The outputs for every photo of the run, and its calibration, which no test photo has a part in."""
    score, table = scorer(run, model), dataset.table
    train, val, test = (table[table["split"] == part] for part in ("train", "val", "test"))

    def with_views(photos: pd.DataFrame, views: pd.DataFrame) -> Scored:
        rows = pd.concat([photos, views])
        outputs = score(dataset, rows["digest"], run.settings.precision)
        return Scored(outputs, run.task.encode(rows["label"]), np.arange(len(rows)) >= len(photos))

    known = with_views(train, cached_views(dataset, train, run.settings.views or min(_TRAINING_VIEWS, len(train))))
    held_out = with_views(val, validation_views(dataset, val))
    parts = [
        known.only(views=False).outputs,
        held_out.only(views=False).outputs,
        score(dataset, test["digest"], "float32"),
    ]
    order = np.argsort([*train.index, *val.index, *test.index])
    outputs = {name: np.concatenate([part[name] for part in parts])[order] for name in parts[0]}
    blurred, on_views = _blurred_quality(dataset, train), run.settings.trains_on_views
    return outputs, fit_calibration(run.task, known, held_out, blurred, run.spec.ood_metric, on_views)


def _blurred_quality(dataset: Dataset, photos: pd.DataFrame) -> np.ndarray | None:
    if dataset.preprocessing.kind is not IMAGE:
        return None
    pictures = (dataset.store.read(digest, "image") for digest in sorted(photos["digest"])[:_BLURRED_PHOTOS])
    return photo_quality(np.stack([cv2.GaussianBlur(each, (0, 0), _BLUR * len(each)) for each in pictures]))
