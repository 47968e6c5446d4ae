"""Comparing settings that were each trained with several seeds and tested on the same photos."""

import numpy as np
from scipy import stats

from plant_models.evaluation.intervals import group_numbers, share_interval


def mean_interval(correct: np.ndarray, groups: np.ndarray | None = None) -> tuple[float, float]:
    """A 95% interval for the mean of `correct` (seed, photo), covering the photos and, with several, the seeds."""
    seeds, mean = len(correct), float(correct.mean())
    low, high = share_interval(correct.mean(axis=0), groups)
    margin = stats.t.ppf(0.975, seeds - 1) * stats.sem(correct.mean(axis=1)) if seeds > 1 else 0.0
    return max(mean - np.hypot(mean - low, margin), 0.0), min(mean + np.hypot(high - mean, margin), 1.0)


def paired_test(one: np.ndarray, other: np.ndarray, groups: np.ndarray | None = None) -> tuple[float, float]:
    """The difference in accuracy between two (seed, photo) arrays, and its two-sided p-value.

    The error of the difference has a part from the seeds and a part from the groups of photos. They are added, with
    Satterthwaite's degrees of freedom: many seeds cannot make up for a handful of test groups, nor the reverse.
    """
    difference = one.astype(float) - other
    mean, (seeds, photos) = float(difference.mean()), difference.shape
    residuals = np.bincount(group_numbers(groups, photos), difference.mean(axis=0) - mean)
    count = len(residuals)
    if count < 2 or mean == 0:
        return mean, 1.0
    between_groups = (residuals**2).sum() / photos**2 * count / (count - 1)
    variances = np.array([stats.sem(difference.mean(axis=1)) ** 2, between_groups])
    if variances.sum() < 1e-20:
        # Every group differs alike, which leaves a t-test no spread to work with. This is the sign test.
        return mean, 2.0 ** (1 - count)
    freedom = variances.sum() ** 2 / (variances**2 / [seeds - 1, count - 1]).sum()
    return mean, float(2 * stats.t.sf(abs(mean) / np.sqrt(variances.sum()), freedom))


def verdict(winner: str, runner_up: str, one: np.ndarray, other: np.ndarray, groups: np.ndarray | None = None) -> str:
    """In plain words, whether the test photos bear out the choice that validation made."""
    chosen = f"{winner} did best on validation, then {runner_up}."
    if len(one) < 2:
        return f"{chosen} One seed cannot show whether it is really ahead: use --seeds 3."
    difference, p = paired_test(one, other, groups)
    side = "ahead" if difference >= 0 else "behind"
    gap = f"On the test photos it is {abs(difference) * 100:.1f} points {side}"
    gap += f" over {len(one)} seeds (paired test, p = {p:.2g})"
    return f"{chosen} {gap}: " + (f"it is really {side}." if p < 0.05 else "that could be chance, so call it a tie.")
