"""Comparing settings that were each trained with one seed or several, and tested on the same photos."""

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
    Seeds are paired where both sides have as many. A side with one seed adds no part for the seeds.
    """
    difference = one.mean(axis=0) - other.mean(axis=0)
    mean, photos = float(one.mean() - other.mean()), len(difference)
    residuals = np.bincount(group_numbers(groups, photos), difference - mean)
    count = len(residuals)
    if count < 2 or mean == 0:
        return mean, 1.0
    between_groups = (residuals**2).sum() / photos**2 * count / (count - 1)
    sides = [one.astype(float) - other] if len(one) == len(other) else [one, other]
    by_seed = [side.mean(axis=1) for side in sides if len(side) > 1]
    variances = np.array([*(stats.sem(scores) ** 2 for scores in by_seed), between_groups])
    if variances.sum() < 1e-20:
        # Every group differs alike, which leaves a t-test no spread to work with. This is the sign test.
        return mean, 2.0 ** (1 - count)
    freedom = variances.sum() ** 2 / (variances**2 / [*(len(scores) - 1 for scores in by_seed), count - 1]).sum()
    return mean, float(2 * stats.t.sf(abs(mean) / np.sqrt(variances.sum()), freedom))


def verdict(
    winner: str,
    runner_up: str,
    one: np.ndarray,
    other: np.ndarray,
    groups: np.ndarray | None = None,
    validated: bool = True,
) -> str:
    """In plain words, whether the test photos bear out the choice that validation made."""
    chosen = f"{winner} did best{' on validation' if validated else ''}, then {runner_up}."
    difference, p = paired_test(one, other, groups)
    side = "ahead" if difference >= 0 else "behind"
    gap = f"On the test photos it is {abs(difference) * 100:.1f} points {side}"
    tie = "that could be chance, so call it a tie."
    if min(len(one), len(other)) < 2:
        outcome = "that is more than luck with the test photos would give." if p < 0.05 else tie
        return (
            f"{chosen} {gap} (paired test, p = {p:.2g}): {outcome} "
            "But each was trained only once, and training again can change the scores: train each with three seeds."
        )
    seeds = len(one) if len(one) == len(other) else f"{len(one)} and {len(other)}"
    gap += f" over {seeds} seeds (paired test, p = {p:.2g})"
    return f"{chosen} {gap}: " + (f"it is really {side}." if p < 0.05 else tie)
