"""Setting a run's temperature and its limits for `unsure`, from its own photos and altered views of them."""

from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax
from sklearn.cluster import KMeans

from plant_models import reasons
from plant_models.evaluation.calibration import NEVER, Calibration, Check
from plant_models.evaluation.novelty import Atypicality, Mahalanobis, Shortfall, Unfamiliarity
from plant_models.tasks import Task

M = TypeVar("M", bound=Unfamiliarity | Mahalanobis | Atypicality)

LEAST_CONFIDENCE = 0.55
# What a doubtful photo's confidence must reach: at least this, and enough for this share of such views to be right.
DOUBTED_CONFIDENCE = 0.9
_RIGHT_AMONG_VIEWS = 0.95
# The shares of held-out photos or views that lie within each limit.
_THIS_CROP, _FAMILIAR, _TYPICAL = 0.95, 0.9, 0.95
# Wider, where no confidence overrules them.
_FAMILIAR_IF_FINAL, _TYPICAL_IF_FINAL = 0.975, 0.99
# Few prototypes describe the crop, where many would describe the very photos.
_PROTOTYPES_A_CLASS, _FEWEST_PROTOTYPES = 8, 32
# Keeps directions in which the training photos hardly vary from ruling the distance.
_SHRINKAGE = 0.05
_ENOUGH_ROWS = 2000
_ONE = np.ones((), np.float32)


@dataclass(frozen=True)
class Scored:
    """A network's `Outputs` for some photos and for views of them."""

    outputs: dict[str, np.ndarray]
    labels: np.ndarray
    is_view: np.ndarray

    def only(self, views: bool) -> "Scored":
        rows = self.is_view == views
        return Scored(
            {name: array[rows] for name, array in self.outputs.items()}, self.labels[rows], self.is_view[rows]
        )


def fit_calibration(
    task: Task, train: Scored, val: Scored, blurred_quality: np.ndarray | None, metric: str, trained_on_views: bool
) -> Calibration:
    """Training photos and views give the prototypes, and held-out ones the temperature and the limits.

    `blurred_quality` is `photo_quality` of some training photos after a heavy blur. A graph model has none.
    `metric` is the spec's `ood_metric`.
    """
    photos, val_photos, val_views = train.only(views=False), val.only(views=False), val.only(views=True)
    temperature = fit_temperature(val_photos.outputs["logits"], val_photos.labels)
    doubted = _doubted_confidence(task.probabilities(val_views.outputs["logits"] / temperature), val_views.labels)
    # Only a model that has learnt to ignore a new scene has a confidence that means anything in one.
    doubted = doubted if trained_on_views else NEVER
    familiar, typical = (_FAMILIAR_IF_FINAL, _TYPICAL_IF_FINAL) if doubted == NEVER else (_FAMILIAR, _TYPICAL)
    distance_from = _unfamiliarity if metric == "cosine" else _mahalanobis
    # A handful of validation photos must not set a final limit that the training photos themselves would fail.
    typical_of = (val_photos, photos) if doubted == NEVER else (val_photos,)
    checks = (
        *(() if blurred_quality is None else _quality_checks(photos.outputs["quality"], blurred_quality)),
        Check(reasons.NOT_THIS_CROP, _limited(distance_from(train), _THIS_CROP, val_views, val_photos)),
        Check(reasons.NEW_CONDITIONS, _limited(distance_from(photos), familiar, val_photos), doubted),
        Check(reasons.UNKNOWN_DISEASE, _limited(_atypicality(photos, task), typical, *typical_of), doubted),
    )
    return Calibration(task, temperature, LEAST_CONFIDENCE, checks)


def fit_temperature(logits: np.ndarray, labels: np.ndarray) -> float:
    """The temperature with the least cross-entropy (Guo et al., 2017).

    As in Platt's scaling, the targets doubt one photo in n + 2, or a faultless validation part would give certainty.
    """
    count, classes = logits.shape
    doubt = 1 / (count + 2)
    targets = np.where(np.eye(classes, dtype=bool)[labels], 1 - doubt, doubt / (classes - 1))

    def loss(log_temperature: float) -> float:
        return -(targets * log_softmax(logits.astype(np.float64) / np.exp(log_temperature), axis=1)).sum()

    return float(np.exp(minimize_scalar(loss, bounds=np.log([0.05, 20])).x))


def _doubted_confidence(probabilities: np.ndarray, labels: np.ndarray) -> float:
    """A model that is confidently wrong on altered views never answers under new conditions."""
    confidence, right = probabilities.max(axis=1), probabilities.argmax(axis=1) == labels
    for bar in (DOUBTED_CONFIDENCE, 0.95, 0.98, 0.99):
        if (confidence >= bar).any() and right[confidence >= bar].mean() >= _RIGHT_AMONG_VIEWS:
            return bar
    return NEVER


def _quality_checks(quality: np.ndarray, blurred: np.ndarray) -> list[Check]:
    """Only photos far worse than the worst training photos fail, since a model copes with much."""
    darkest, softest = np.quantile(quality, 0.02, axis=0)
    least = {reasons.TOO_DARK: 0.35 * darkest, reasons.TOO_BLURRED: min(0.5 * softest, np.quantile(blurred[:, 1], 0.9))}
    return [Check(reason, Shortfall(np.array(column), np.array(least[reason]))) for column, reason in enumerate(least)]


def _unfamiliarity(known: Scored) -> Unfamiliarity:
    count = max(_PROTOTYPES_A_CLASS * len(np.unique(known.labels)), _FEWEST_PROTOTYPES)
    return Unfamiliarity(_prototypes(known.outputs["features"], count), _ONE)


def _mahalanobis(known: Scored) -> Mahalanobis:
    features = known.outputs["features"].astype(np.float64)
    mean, deviation = features.mean(axis=0), features.std(axis=0)
    deviation += 0.05 * deviation.mean() + 1e-6
    features = (features - mean) / deviation
    centres = np.stack([features[known.labels == label].mean(axis=0) for label in range(known.labels.max() + 1)])
    features -= centres[known.labels]
    variances, axes = np.linalg.eigh(features.T @ features / len(features))
    whitening = axes / np.sqrt(variances + _SHRINKAGE)
    return Mahalanobis(
        *(np.asarray(each, np.float32) for each in (mean, deviation, whitening, (centres @ whitening).T, 1))
    )


def _atypicality(known: Scored, task: Task) -> Atypicality:
    embedding = known.outputs["embedding"]
    centre = embedding.mean(axis=0)
    by_class = [
        _prototypes(embedding[known.labels == label] - centre, _PROTOTYPES_A_CLASS)
        for label in range(task.output_count)
    ]
    owners = np.repeat(np.eye(task.output_count, dtype=np.float32), [block.shape[1] for block in by_class], axis=1)
    return Atypicality(centre, np.hstack(by_class), owners, _ONE)


def _prototypes(rows: np.ndarray, most: int) -> np.ndarray:
    """Directions that stand for `rows`, a column each."""
    directions = np.unique(_unit(rows[:: max(len(rows) // _ENOUGH_ROWS, 1)]), axis=0)
    if len(directions) > most:
        directions = _unit(KMeans(most, n_init=1, max_iter=20, random_state=0).fit(directions).cluster_centers_)
    return np.ascontiguousarray(directions.T, np.float32)


def _unit(rows: np.ndarray) -> np.ndarray:
    return rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-12)


def _limited(measure: M, share: float, *sets: Scored) -> M:
    """With the least limit that `share` of each set lies within."""
    # A new photo exceeds the k-th of n distances with a chance of 1 - k / (n + 1).
    limits = [float(np.quantile(measure(each.outputs), share, method="weibull")) for each in sets]
    return replace(measure, limit=np.asarray(max(*limits, 1e-6), np.float32))
