"""What a network learns from and is checked on: photos and views in the cache, with a target and a weight each."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from plant_models.data.cached_views import Views
from plant_models.data.sources import source_weights
from plant_models.settings import Settings
from plant_models.tasks import Task

_BALANCING_POWERS = {"partial": 0.5, "balanced": 1.0}
# Unlabelled photos are repeated until they are this share of the examples, but no more often than this.
_GUESSED_SHARE, _MOST_REPEATS = 1 / 4, 10
_TEACHER_SHARE = 0.5  # of a labelled photo's target


@dataclass(frozen=True)
class Examples:
    digests: np.ndarray
    targets: np.ndarray
    weights: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.digests)


def training_examples(
    views: Views, photos: pd.DataFrame, task: Task, settings: Settings, guesses: pd.DataFrame | None = None
) -> Examples:
    """`guesses` holds a model's targets by digest, for unlabelled photos and perhaps for some of `photos`."""
    # In order of content, so that renaming files changes nothing.
    photos = photos.sort_values(["digest", "label"])
    parts = []
    for _, own in photos.assign(repeats=source_weights(photos["source"]).round()).groupby("source"):
        altered = views.for_training(own, settings.views) if settings.views else own[:0]
        parts += [own, *[altered] * settings.repeats_of_views(len(own), len(altered))] * int(own["repeats"].iloc[0])
    rows = pd.concat(parts)
    digests, targets = rows["digest"].to_numpy(), task.targets(rows["label"])
    if guesses is not None:
        taught = np.isin(digests, guesses.index)
        targets[taught] += _TEACHER_SHARE * (guesses.loc[digests[taught]].to_numpy() - targets[taught])
        others = guesses[~guesses.index.isin(views.dataset.table["digest"])].sort_index()
        repeats = np.clip(
            round(len(rows) * _GUESSED_SHARE / (1 - _GUESSED_SHARE) / max(len(others), 1)), 1, _MOST_REPEATS
        )
        digests = np.concatenate([digests, *[others.index.to_numpy()] * repeats])
        targets = np.concatenate([targets, *[others.to_numpy(np.float32)] * repeats])
    power = _BALANCING_POWERS.get(settings.class_weight)
    return Examples(digests, targets, task.balancing_weights(targets, power) if power else None)


def validation_examples(views: Views, photos: pd.DataFrame, task: Task, settings: Settings) -> Examples:
    photos = photos.sort_values(["digest", "label"])
    if settings.trains_on_views:
        # The photos alone would favour an early epoch, which has not yet learnt the views.
        photos = pd.concat([photos, views.for_validation(photos)])
    targets = task.targets(photos["label"])
    weights = task.balancing_weights(targets) if settings.class_weight == "balanced" else 1
    return Examples(photos["digest"].to_numpy(), targets, source_weights(photos["source"]) * weights)
