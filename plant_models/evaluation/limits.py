"""Setting a run's temperature and its limits for `unsure`, from its own photos and altered views of them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.optimize import minimize_scalar
from sklearn.cluster import KMeans
from sklearn.utils.extmath import randomized_svd

from plant_models import reasons
from plant_models.data.cached_views import CAMERA, FIELD, RESAMPLED, WHOLE
from plant_models.data.sources import source_weights
from plant_models.evaluation.calibration import NEVER, Calibration, Check
from plant_models.evaluation.novelty import Atypicality, Mahalanobis, Shortfall, Unfamiliarity, raised
from plant_models.tasks import Task

# By the reason that each can give.
Measures = dict[str, Unfamiliarity | Mahalanobis | Atypicality]

LEAST_CONFIDENCE = 0.55
# A doubtful photo's confidence must be enough for this share of such views to be right.
_RIGHT_AMONG_VIEWS = 0.95
# Signs that fit no class foretell an error far better than a new scene does.
_CONFIDENCE_FOR_ODD_SIGNS = 0.98
# The shares of held-out photos or views that lie within each limit.
_OWN_CROP, _TYPICAL = 0.975, 0.95
# Wider, where no confidence overrules them.
_FAMILIAR_IF_FINAL, _CAMERAS_IF_FINAL, _TYPICAL_IF_FINAL = 0.975, 0.9, 0.99
# Few prototypes describe the crop, where many would describe the very photos.
_PROTOTYPES_A_CLASS, _FEWEST_PROTOTYPES = 8, 32
# Keeps directions in which the training photos hardly vary from ruling the distance.
_SHRINKAGE = 0.05
_ENOUGH_ROWS, _DIRECTIONS = 2000, 64
_ONE = np.ones((), np.float32)


class _Reach(NamedTuple):
    """How far a distance between features can be trusted."""

    familiar: float  # the share of held-out photos and camera views that need no high confidence
    this_crop: float  # the share of field views that count as this crop
    beyond_views: float  # scales that limit: to DINOv2, a real field is stranger than a drawn one
    confidence: float  # the least that overrules a new scene


# To a small network, the oddest camera views are as strange as another season is, and the oddest field views as
# another crop.
_REACH = {Unfamiliarity: _Reach(0.9, 0.95, 1.1, 0.87), Mahalanobis: _Reach(0.75, 0.85, 0.92, 0.93)}


@dataclass(frozen=True)
class Scored:
    """A network's `Outputs` for some photos and for views of them. `rows` has `label`, `source` and `view`."""

    outputs: dict[str, np.ndarray]
    rows: pd.DataFrame

    @classmethod
    def of_rows(cls, outputs: dict[str, np.ndarray], photos: pd.DataFrame, views: pd.DataFrame) -> Scored:
        rows = pd.concat([photos.assign(view=""), views], ignore_index=True)
        return cls(outputs, rows[["label", "source", "view"]])

    @classmethod
    def joined(cls, parts: Sequence[Scored]) -> Scored:
        outputs = {name: np.concatenate([part.outputs[name] for part in parts]) for name in parts[0].outputs}
        return cls(outputs, pd.concat([part.rows for part in parts], ignore_index=True))

    @property
    def labels(self) -> np.ndarray:
        return self.rows["label"].to_numpy(str)

    @property
    def photos(self) -> Scored:
        return self.only("")

    @property
    def same_scene(self) -> Scored:
        """The photos, and what another camera would have made of them."""
        return self.only("", CAMERA, RESAMPLED)

    def only(self, *views: str) -> Scored:
        kept = self.rows["view"].isin(views).to_numpy()
        return Scored({name: array[kept] for name, array in self.outputs.items()}, self.rows[kept])

    def measured(self, measures: Measures) -> Scored:
        """With each measure's distances among its outputs, under its reason."""
        return replace(self, outputs=self.outputs | {name: each(self.outputs) for name, each in measures.items()})


def measures_of(task: Task, known: Scored, metric: str) -> Measures:
    """From a model's training photos and views, each with a limit of 1. `metric` is the spec's `ood_metric`."""
    photos, distance_from = known.same_scene, _unfamiliarity if metric == "cosine" else _mahalanobis
    return {
        reasons.NOT_THIS_CROP: distance_from(known),
        reasons.NEW_CONDITIONS: distance_from(photos),
        reasons.UNKNOWN_DISEASE: _atypicality(photos, task),
    }


def fit_calibration(
    task: Task,
    measures: Measures,
    known: Scored,
    held_out: Scored,
    blurred_quality: np.ndarray | None,
    trained_on_views: bool,
) -> Calibration:
    """Held-out photos and views give the temperature and the limits. Both sets must be `measured`.

    `blurred_quality` is `photo_quality` of some training photos after a heavy blur. A graph model has none.
    """
    trained, photos, views = known.photos, held_out.photos, held_out.only(FIELD, WHOLE)
    temperature = fit_temperature(task, photos.outputs["logits"], photos.labels, source_weights(photos.rows["source"]))
    task = task.fitted(photos.labels, task.probabilities(photos.outputs["logits"] / temperature))
    reach = _REACH[type(measures[reasons.NEW_CONDITIONS])]
    # Only a model that has learnt to ignore a new scene has a confidence that means anything in one.
    doubted = _doubted_confidence(task, views, temperature, reach.confidence) if trained_on_views else NEVER
    own, scene, crop, disease = (
        held_out.same_scene,
        reasons.NEW_CONDITIONS,
        reasons.NOT_THIS_CROP,
        reasons.UNKNOWN_DISEASE,
    )
    # Only a model that answers in new scenes needs a narrower limit to keep other crops out.
    scale = reach.beyond_views if trained_on_views else max(reach.beyond_views, 1)
    this_crop = scale * max(_limit(crop, reach.this_crop, views), _limit(crop, _OWN_CROP, own))
    if doubted == NEVER:
        familiar = max(_limit(scene, _FAMILIAR_IF_FINAL, photos), _limit(scene, _CAMERAS_IF_FINAL, own))
        # A handful of validation photos must not set a final limit that the training photos themselves would fail.
        typical = max(_limit(disease, _TYPICAL_IF_FINAL, each) for each in (own, trained))
    else:
        familiar, typical = _limit(scene, reach.familiar, own), _limit(disease, _TYPICAL, own)

    def check(reason: str, limit: float, overruled_at: float) -> Check:
        return Check(reason, replace(measures[reason], limit=np.asarray(limit, np.float32)), overruled_at)

    checks = (
        *(() if blurred_quality is None else _quality_checks(trained.outputs["quality"], blurred_quality)),
        check(crop, this_crop, NEVER),
        check(scene, familiar, doubted),
        check(disease, typical, max(doubted, _CONFIDENCE_FOR_ODD_SIGNS)),
    )
    return Calibration(task, temperature, LEAST_CONFIDENCE, checks)


def stored_distances(calibration: Calibration) -> Calibration:
    """The same limits for outputs that another model gave, and that were `measured` against its own photos."""

    def stored(check: Check) -> Any:
        limit = getattr(check.measure, "limit", None)
        return check.measure if limit is None else lambda outputs, ops: outputs[check.reason] / limit

    return replace(calibration, checks=tuple(replace(check, measure=stored(check)) for check in calibration.checks))


def fit_temperature(task: Task, logits: np.ndarray, labels: np.ndarray, weights: np.ndarray | None = None) -> float:
    """The temperature with the least cross-entropy (Guo et al., 2017).

    As in Platt's scaling, the targets doubt one photo in n + 2, or a faultless validation part would give certainty.
    """
    targets, doubt = task.targets(labels), 1 / (len(labels) + 2)

    def loss(log_temperature: float) -> float:
        probabilities = task.probabilities(logits / np.exp(log_temperature))
        return np.average(task.losses(targets, probabilities, doubt), weights=weights)

    # Far from the best temperature the loss is flat, where probabilities are clipped.
    grid = np.linspace(np.log(0.05), np.log(20), 13)
    near = min(grid[1:-1], key=loss)
    return float(np.exp(minimize_scalar(loss, bounds=(near - 0.5, near + 0.5)).x))


def _doubted_confidence(task: Task, views: Scored, temperature: float, least: float) -> float:
    """A model that is confidently wrong on altered views never answers under new conditions."""
    probabilities = task.probabilities(views.outputs["logits"] / temperature)
    confidence, right = task.confidence(probabilities), task.correct(views.labels, probabilities)
    for bar in (least, 0.95, 0.98, 0.99):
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
    # The mean of a ReLU has a long tail, which grows with the light. Its root is nearer to a normal distribution.
    powers = np.where(known.outputs["features"].min(axis=0) >= 0, 0.5, 1)
    features = raised(known.outputs["features"].astype(np.float64), powers)
    mean, deviation = features.mean(axis=0), features.std(axis=0)
    deviation += 0.05 * deviation.mean() + 1e-6
    features = (features - mean) / deviation
    _, classes = np.unique(known.labels, return_inverse=True)
    centres = np.stack([features[classes == index].mean(axis=0) for index in range(classes.max() + 1)])
    whitening = _whitening(features - centres[classes], _SHRINKAGE)
    return Mahalanobis(
        *(np.asarray(each, np.float32) for each in (powers, mean, deviation, whitening, (centres @ whitening).T, 1))
    )


def _atypicality(known: Scored, task: Task) -> Atypicality:
    embedding, members = known.outputs["embedding"], task.targets(known.labels)
    # A few photos cannot tell how the classes vary in many directions.
    count = max(min(_DIRECTIONS, len(embedding) // 4, embedding.shape[1]), 1)
    centre = embedding.mean(axis=0)
    _, sizes, axes = randomized_svd(embedding - centre, count, random_state=0)
    variances = sizes**2 / len(embedding)
    basis = axes.T / np.sqrt(variances + 1e-3 * variances.mean() + 1e-12)
    points = (embedding - centre) @ basis
    centres = members.T @ points / members.sum(axis=0).clip(1)[:, None]
    whitening = _whitening(points - members @ centres / members.sum(axis=1, keepdims=True), _SHRINKAGE / 5)
    return Atypicality(*(np.asarray(each, np.float32) for each in (centre, basis, whitening, centres, 1)))


def _whitening(deviations: np.ndarray, shrinkage: float) -> np.ndarray:
    variances, axes = np.linalg.eigh(deviations.T @ deviations / len(deviations))
    return axes / np.sqrt(variances + shrinkage)


def _prototypes(rows: np.ndarray, most: int) -> np.ndarray:
    """Directions that stand for `rows`, a column each."""
    directions = np.unique(_unit(rows[:: max(len(rows) // _ENOUGH_ROWS, 1)]), axis=0)
    if len(directions) > most:
        directions = _unit(KMeans(most, n_init=1, max_iter=20, random_state=0).fit(directions).cluster_centers_)
    return np.ascontiguousarray(directions.T, np.float32)


def _unit(rows: np.ndarray) -> np.ndarray:
    return rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-12)


def _limit(reason: str, share: float, scored: Scored) -> float:
    """The least that `share` of each source's photos, and of each kind of their views, lies within."""
    parts = (scored.outputs[reason][rows] for rows in scored.rows.groupby(["source", "view"]).indices.values())
    # A new photo exceeds the k-th of n distances with a chance of 1 - k / (n + 1).
    return float(max(1e-6, *(np.quantile(own, share, method="weibull") for own in parts)))
