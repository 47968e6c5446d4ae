"""95% intervals: how far a score could move with other photos of the same kind, not with another seed.

The photos of a group tend to be right or wrong together, so groups are what is counted and resampled. Wherever
`groups` is None, each photo is a group of its own.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd

_Z = 1.959964
_RESAMPLES = 1000
# Above this many photos, fewer resamples are drawn; intervals are narrow by then.
_LARGE = 5000
# The assumption that a group's photos all share one outcome counts for as much as this many observed groups.
_PRIOR_GROUPS = 2


def group_numbers(groups: np.ndarray | None, count: int) -> np.ndarray:
    """Each of `count` photos' group, numbered from 0 in order of appearance."""
    return np.arange(count) if groups is None else pd.factorize(groups)[0]


def wilson_interval(share: float, count: float) -> tuple[float, float]:
    if count == 0:
        return np.nan, np.nan
    centre = share + _Z**2 / (2 * count)
    margin = _Z * np.sqrt(share * (1 - share) / count + _Z**2 / (4 * count**2))
    scale = 1 + _Z**2 / count
    return max((centre - margin) / scale, 0.0), min((centre + margin) / scale, 1.0)


def share_interval(correct: np.ndarray, groups: np.ndarray | None = None) -> tuple[float, float]:
    """Wilson's interval for the mean of `correct`, on the number of independent photos that the groups are worth."""
    if len(correct) == 0:
        return np.nan, np.nan
    numbers, share = group_numbers(groups, len(correct)), float(correct.mean())
    sizes = np.bincount(numbers)
    # The design effect: how many times the variance exceeds that of independent photos.
    effect = len(correct) / _fewest_independent(numbers)
    if correct.var() > 0:
        observed = (np.bincount(numbers, correct - share) ** 2).sum() / (len(correct) * correct.var())
        effect = np.average([max(observed, 1), effect], weights=[len(sizes) - 1, _PRIOR_GROUPS])
    return wilson_interval(share, len(correct) / effect)


def bootstrap_weights(labels: np.ndarray, groups: np.ndarray | None = None) -> Iterator[np.ndarray]:
    """How often each photo is drawn, in each of many seeded resamples of whole groups.

    Groups are drawn class by class, so that no class goes missing. Those with several classes are drawn together.
    """
    numbers = group_numbers(groups, len(labels))
    classes = pd.Series(labels).groupby(numbers)
    strata = np.where(classes.nunique() == 1, classes.first() + 1, 0)
    rng = np.random.default_rng(0)
    by_stratum, sizes = np.argsort(strata, kind="stable"), np.bincount(strata)
    first, size = (np.cumsum(sizes) - sizes)[strata], sizes[strata]
    for _ in range(_RESAMPLES if len(labels) <= _LARGE else _RESAMPLES // 5):
        yield np.bincount(by_stratum[first + rng.integers(size)], minlength=len(strata))[numbers].astype(float)


def bootstrap_interval(
    score: float, resampled: np.ndarray, bounds: tuple[float, float], numbers: np.ndarray
) -> tuple[float, float]:
    """The middle 95% of `resampled`, widened to allow for the kinds of photo that a small sample misses.

    Resampling a perfect score gives no width at all. Yet by Wilson's interval for a count of zero, a share of
    photos may be unlike any that was seen, and could score anywhere within `bounds`.
    """
    if np.isnan(score):
        return np.nan, np.nan
    unseen = wilson_interval(0, _fewest_independent(numbers))[1]
    low, high = score + unseen * (np.array(bounds) - score)
    middle = np.nanquantile(resampled, [0.025, 0.975])
    return min(low, middle[0]), max(high, middle[1])


def _fewest_independent(numbers: np.ndarray) -> float:
    """What the photos are worth if each group's all share one outcome (Kish's effective sample size)."""
    return len(numbers) ** 2 / (np.bincount(numbers) ** 2).sum()
