"""95% intervals: how far a score could move with other photos of the same kind, not with another seed."""

from collections.abc import Iterator

import numpy as np

_Z = 1.959964
_RESAMPLES = 1000
# Above this many photos, fewer resamples are drawn; intervals are narrow by then.
_LARGE = 5000


def wilson_interval(share: float, count: int) -> tuple[float, float]:
    if count == 0:
        return np.nan, np.nan
    centre = share + _Z**2 / (2 * count)
    margin = _Z * np.sqrt(share * (1 - share) / count + _Z**2 / (4 * count**2))
    scale = 1 + _Z**2 / count
    return max((centre - margin) / scale, 0.0), min((centre + margin) / scale, 1.0)


def bootstrap_weights(labels: np.ndarray) -> Iterator[np.ndarray]:
    """How often each photo is drawn, in each of many seeded resamples that keep the class sizes."""
    rng = np.random.default_rng(0)
    by_class = np.argsort(labels, kind="stable")
    sizes = np.bincount(labels)
    first, size = (np.cumsum(sizes) - sizes)[labels], sizes[labels]
    for _ in range(_RESAMPLES if len(labels) <= _LARGE else _RESAMPLES // 5):
        yield np.bincount(by_class[first + rng.integers(size)], minlength=len(labels)).astype(float)
