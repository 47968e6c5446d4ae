"""Scoring a model that was just trained on its photos and on views of them, and setting its limits from those."""

from collections.abc import Callable
from functools import cache
from typing import Any

import cv2
import numpy as np
import pandas as pd

from plant_models.data.cached_views import FIELD, RESAMPLED, Views
from plant_models.data.dataset import Dataset
from plant_models.data.quality import photo_quality
from plant_models.deploy.keras_runtime import keras_network
from plant_models.evaluation.calibration import Calibration
from plant_models.evaluation.limits import Scored, fit_calibration, measures_of, stored_distances
from plant_models.inputs import IMAGE
from plant_models.runs import Run
from plant_models.training.frozen_features import cut, feature_cache, fill
from plant_models.workflows.scoring import Judged, infer

# For a model that was not trained on views.
_TRAINING_VIEWS = 240
_RESAMPLED_VIEWS = 120
_BLURRED_PHOTOS = 50
_BLUR = 0.01  # a Gaussian's deviation, as a share of the side

Scorer = Callable[[Dataset, pd.Series, str | None], dict[str, np.ndarray]]


def scorer(run: Run, model: Any) -> Scorer:
    """From a data set, digests and a precision to their `Outputs`.

    Where the spec has a `cached_layer` that never trained, its outputs come from the cache, in that precision.
    Without a precision, the whole network runs.
    """
    network, layer = keras_network(run, model), run.spec.cached_layer
    frozen = layer and layer == run.settings.frozen_through and not run.settings.unfrozen_epochs
    stem = cut(model, str(layer))[0] if frozen else None
    cache_for = cache(lambda store, precision: feature_cache(stem, store, precision))

    def score(dataset: Dataset, digests: pd.Series, precision: str | None) -> dict[str, np.ndarray]:
        stores = [dataset.store]
        if stem is not None and precision:
            features = cache_for(dataset.store, precision)
            stores += [features] if fill(features, stem, dataset.store, digests) else []
        return infer(run, network, stores, list(digests))

    return score


def known_rows(
    run: Run, dataset: Dataset, train: pd.DataFrame, unlabelled: Dataset | None
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The training photos, and what else shows the crop: views of them, and any unlabelled photos."""
    plans = [(Views.for_run(dataset, run), run.settings.views or _TRAINING_VIEWS)]
    if run.spec.ood_metric != "cosine":
        # A whitened distance takes any change that it has not met for a new scene, even a resize filter.
        plans.append((Views(dataset, (RESAMPLED,)), _RESAMPLED_VIEWS))
    altered = [views.for_training(own, count) for views, count in plans for _, own in train.groupby("source")]
    return train, pd.concat([*altered, *([unlabelled.table.assign(view=FIELD)] if unlabelled else [])])


def scored_rows(score: Scorer, run: Run, dataset: Dataset, photos: pd.DataFrame, views: pd.DataFrame) -> Scored:
    digests = pd.concat([photos["digest"], views["digest"]])
    return Scored.of_rows(score(dataset, digests, run.settings.precision), photos, views)


def score_and_calibrate(
    run: Run, model: Any, dataset: Dataset, folds: Scored | None, unlabelled: Dataset | None
) -> tuple[Judged, Calibration]:
    """The answers for the run's photos, and its calibration, which no photo of the test part has a share in.

    A photo in `folds` is there twice: as the final model's training photo, and as the test photo of its fold.
    """
    score, table, task = scorer(run, model), dataset.table, run.task
    train, val, test = (table[table["split"] == part] for part in ("train", "val", "test"))
    known = scored_rows(score, run, dataset, *known_rows(run, dataset, train, unlabelled))
    measures = measures_of(task, known, run.spec.ood_metric)
    views = Views.for_run(dataset, run)
    held_out = [scored_rows(score, run, dataset, val, views.for_validation(val))] if len(val) else []
    calibration = fit_calibration(
        task,
        measures,
        known.measured(measures),
        Scored.joined([each.measured(measures) for each in held_out] + ([folds] if folds else [])),
        _blurred_quality(dataset, train),
        run.settings.trains_on_views,
    )
    parts = [Judged.of(train, known.photos.outputs, calibration)]
    parts += [Judged.of(val, each.photos.outputs, calibration) for each in held_out]
    if len(test):
        outputs = score(dataset, test["digest"], "float32" if run.spec.slow_backbone else None)
        parts.append(Judged.of(test, outputs, calibration))
    if folds:
        # Each fold's model has a space of its own, so only the final one's embeddings can be drawn together.
        embedding = known.photos.outputs["embedding"][train["fold"] > 0]
        outputs = folds.photos.outputs | {"embedding": embedding}
        parts.append(Judged.of(train[train["fold"] > 0].assign(split="test"), outputs, stored_distances(calibration)))
    return Judged.joined(parts), calibration


def _blurred_quality(dataset: Dataset, photos: pd.DataFrame) -> np.ndarray | None:
    if dataset.preprocessing.kind is not IMAGE:
        return None
    pictures = (dataset.store.read(digest, "image") for digest in sorted(photos["digest"])[:_BLURRED_PHOTOS])
    return photo_quality(np.stack([cv2.GaussianBlur(each, (0, 0), _BLUR * len(each)) for each in pictures]))
