"""The share of a plot's leaves that have a disease, from the answers of a model that is sometimes wrong or unsure.

This is Rogan and Gladen's correction as a likelihood, with one sensitivity and specificity for the model's sure answers
and another for its guesses. The likelihood is averaged over the rates that the held-out photos allow, so the interval
covers the doubt about those too. How many photos are unsure is taken as given, since it rises with any new camera.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq, minimize_scalar

from plant_models.evaluation.intervals import wilson_interval

# Above this share the photos may well show another crop, and guesses at those say nothing.
MOST_UNSURE = 0.75
_DRAWS = 600
_MIX_STEPS = 6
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


def incidences(plot: Answers, held_out: HeldOut | None, diseases: Iterable[int]) -> list[Estimate]:
    """For each of `diseases`. One that the held-out photos cannot give error rates for is left uncorrected."""
    counts = {disease: np.bincount(plot.outcomes(disease), minlength=4) for disease in diseases}
    if not len(plot.unsure) or plot.unsure.mean() > MOST_UNSURE:
        return [Estimate() for _ in counts]
    if held_out is None:
        return [_uncorrected(each) for each in counts.values()]
    rng = np.random.default_rng(0)
    examples, photos, weights = _resampled_like(plot, held_out, rng)

    def rates(disease: int, truth: bool) -> np.ndarray:
        """(sure or unsure, no or yes, draw): the chance of each outcome for a leaf with the disease, or without."""
        kept = held_out.present[examples, disease] == truth
        shares = weights[kept] / weights[kept].sum(axis=0)
        worth = 1 / (shares.mean(axis=1) ** 2 / photos[kept]).sum()  # as so many equal photos (Kish)
        outcomes = np.eye(4)[held_out.outcomes(disease)[examples[kept]]]
        # The prior leaves room for a kind of error that the held-out photos happen to lack.
        tallies = worth * outcomes.T @ shares + rng.gamma(_PRIOR, size=(4, _DRAWS))
        return (tallies / tallies.sum(axis=0)).reshape(2, 2, _DRAWS)

    return [
        _corrected(counts[disease], rates(disease, True), rates(disease, False))
        if 0 < held_out.present[:, disease].mean() < 1
        else _uncorrected(counts[disease])
        for disease in counts
    ]


def _uncorrected(counts: np.ndarray) -> Estimate:
    """The share among the sure answers. The interval allows for none, or all, of the unsure leaves having it."""
    sure, photos = counts[:2].sum(), counts.sum()
    fewest, most = counts[1] / photos, 1 - counts[0] / photos
    return Estimate(counts[1] / sure, wilson_interval(fewest, photos)[0], wilson_interval(most, photos)[1])


def _resampled_like(
    plot: Answers, held_out: HeldOut, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A Bayesian bootstrap of the held-out photos, weighted to the plot's mix of diseases.

    False alarms come mostly from the diseases that look alike, so their rate depends on what else the plot has.

    Returns:
        For each distinct case of truth and answer: one held-out photo, their number, and their weight in each draw.
    """
    answers, in_plot = np.split(_kinds(np.concatenate([held_out.named, plot.named])), [len(held_out.named)])
    cases = np.stack([_kinds(held_out.present), answers, held_out.unsure], axis=1)
    cases, examples, photos = np.unique(cases, axis=0, return_index=True, return_counts=True)
    truths, answers = cases[:, 0], cases[:, 1]
    same_truth, same_answer = ((kinds[:, None] == kinds).astype(float) for kinds in (truths, answers))
    drawn = rng.gamma(photos[:, None], size=(len(photos), _DRAWS))
    weights = given_truth = drawn / (same_truth @ drawn)
    seen = np.bincount(in_plot, minlength=answers.max() + 1)
    seen = rng.gamma(seen[:, None], size=(len(seen), _DRAWS))[answers]
    for _ in range(_MIX_STEPS):  # of expectation and maximisation
        # One more photo, of any kind, keeps every weight above zero.
        mix = same_truth @ (seen * weights / (same_answer @ weights)) + 1 / (truths.max() + 1)
        weights = mix * given_truth
    return examples, photos, weights


def _kinds(rows: np.ndarray) -> np.ndarray:
    """A number for each row, shared by equal rows."""
    return np.unique(np.packbits(rows, axis=1), axis=0, return_inverse=True)[1].ravel()


def _corrected(counts: np.ndarray, ill: np.ndarray, well: np.ndarray) -> Estimate:
    """The most likely incidence and its likelihood-ratio interval, from the plot's count of each outcome."""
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
