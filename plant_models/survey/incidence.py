"""The share of a plot's leaves that have a disease, from the answers of a model that is sometimes wrong or unsure.

This is Rogan and Gladen's correction as a likelihood, with one sensitivity and specificity for the model's sure answers
and another for its guesses. The likelihood is averaged over the rates that the held-out photos allow, so the interval
covers the doubt about those too. How many photos are unsure is taken as given, since it rises with any new camera.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq, minimize_scalar

from plant_models.evaluation.intervals import wilson_interval

_DRAWS = 1000
_PRIOR = 0.5  # Jeffreys's
_LIKELIHOOD_DROP = 3.841459 / 2  # at the ends of a 95% interval
_TOLERANCE = 1e-5


class Estimate(NamedTuple):
    value: float = np.nan
    low: float = np.nan
    high: float = np.nan


@dataclass(frozen=True)
class Answers:
    named: np.ndarray  # (photo, disease): whether the label, or the guess, has that disease
    unsure: np.ndarray  # (photo,)

    def outcomes(self, disease: int) -> np.ndarray:
        """For each photo, 0 or 1 for a sure no or yes, and 2 or 3 for a guess."""
        return 2 * self.unsure + self.named[:, disease]


@dataclass(frozen=True)
class HeldOut(Answers):
    present: np.ndarray  # (photo, disease): the truth


def incidences(plot: Answers, held_out: HeldOut | None) -> list[Estimate]:
    """For each disease. One that the held-out photos cannot give error rates for is left uncorrected."""
    diseases = range(plot.named.shape[1])
    counts = [np.bincount(plot.outcomes(disease), minlength=4) for disease in diseases]
    if held_out is None or not len(plot.named):
        return [_uncorrected(each) for each in counts]
    weights = _weights_like(plot, held_out)

    def tally(disease: int, truth: bool) -> np.ndarray:
        """The weighted outcomes, scaled to the number of equal photos that they are worth (Kish)."""
        kept = weights * (held_out.present[:, disease] == truth)
        return np.bincount(held_out.outcomes(disease), kept, minlength=4) * kept.sum() / (kept**2).sum()

    return [
        _corrected(counts[disease], tally(disease, True), tally(disease, False))
        if 0 < held_out.present[:, disease].mean() < 1
        else _uncorrected(counts[disease])
        for disease in diseases
    ]


def _uncorrected(counts: np.ndarray) -> Estimate:
    """The share among the sure answers. The interval allows for none, or all, of the unsure leaves having it."""
    sure, photos = counts[:2].sum(), counts.sum()
    if not sure:
        return Estimate()
    fewest, most = counts[1] / photos, 1 - counts[0] / photos
    return Estimate(counts[1] / sure, wilson_interval(fewest, photos)[0], wilson_interval(most, photos)[1])


def _weights_like(plot: Answers, held_out: HeldOut) -> np.ndarray:
    """Weights that give the held-out photos about the plot's mix of diseases.

    False alarms come mostly from the diseases that look alike, so their rate depends on what else the plot has.
    """
    answers = _kinds(np.concatenate([held_out.named, plot.named]))
    theirs, ours = np.split(answers, [len(held_out.named)])
    in_plot = np.bincount(ours, minlength=answers.max() + 1)[theirs] / np.bincount(theirs)[theirs]
    truths = _kinds(held_out.present)
    # One more photo, of any kind, keeps every weight above zero.
    return (np.bincount(truths, in_plot) / np.bincount(truths))[truths] + 1 / len(truths)


def _kinds(rows: np.ndarray) -> np.ndarray:
    """A number for each row, shared by equal rows."""
    return np.unique(np.packbits(rows, axis=1), axis=0, return_inverse=True)[1].ravel()


def _corrected(counts: np.ndarray, with_disease: np.ndarray, without: np.ndarray) -> Estimate:
    """The most likely incidence and its likelihood-ratio interval. Each argument counts the four outcomes."""
    rng = np.random.default_rng(0)
    # Each is (sure or unsure, no or yes, draw).
    ill, well = (rng.dirichlet(tally + _PRIOR, _DRAWS).T.reshape(2, 2, -1) for tally in (with_disease, without))
    unsure_odds = [rates[1].sum(axis=0) / rates[0].sum(axis=0) for rates in (ill, well)]
    ill, well = (rates / rates.sum(axis=1, keepdims=True) for rates in (ill, well))
    unsure = counts[2:].sum() / counts.sum()
    statuses, seen = np.array([[1 - unsure], [unsure]]), counts > 0

    def log_likelihood(incidence: float) -> float:
        both = _joint_share(incidence, unsure, unsure_odds[0] / unsure_odds[1])
        diseased = np.stack([incidence - both, both])
        shares = (diseased[:, None] * ill + (statuses - diseased)[:, None] * well).reshape(4, -1)
        each = counts[seen] @ np.log(shares[seen].clip(1e-300))
        return each.max() + np.log(np.exp(each - each.max()).mean())

    best = minimize_scalar(lambda share: -log_likelihood(share), bounds=(0, 1), options={"xatol": _TOLERANCE})

    def margin(incidence: float) -> float:
        return log_likelihood(incidence) + best.fun + _LIKELIHOOD_DROP

    low, high = (end if margin(end) >= 0 else brentq(margin, best.x, end, xtol=_TOLERANCE) for end in (0.0, 1.0))
    # Near 0 and 1 a likelihood-ratio interval is too short, so it takes in what a faultless model's would.
    value = round(best.x, 4)
    least, most = wilson_interval(value, counts.sum())
    return Estimate(value, round(min(low, least), 4), round(max(high, most), 4))


def _joint_share(one: float, other: float, odds_ratio: np.ndarray) -> np.ndarray:
    """The share that has both of two traits, from each one's share and their odds ratio (Plackett)."""
    middle = 1 + (odds_ratio - 1) * (one + other)
    root = np.sqrt((middle**2 - 4 * odds_ratio * (odds_ratio - 1) * one * other).clip(0))
    return 2 * odds_ratio * one * other / (middle + root)
