"""A model's own guesses as labels for photos that have none."""

import numpy as np
import pandas as pd

from plant_models.tasks import MultiLabel, Task

_KEPT_SHARE = 0.7
_EVENING_POWER, _EVENING_FLOOR = 0.5, 0.02


def surest_guesses(task: Task, probabilities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which photos to learn from, and every photo's targets.

    They are the surest of each guess, since the surest of all would mostly be of the easiest class.
    """
    if not isinstance(task, MultiLabel):
        probabilities = _evened(probabilities)
    ranks = pd.Series(task.confidence(probabilities)).groupby(task.decode(probabilities)).rank(pct=True)
    return (ranks > 1 - _KEPT_SHARE).to_numpy(), task.chosen(probabilities).astype(np.float32)


def _evened(probabilities: np.ndarray) -> np.ndarray:
    """In a new place a model leans towards one class. This takes away part of that, since one may truly be common."""
    evened = probabilities
    for _ in range(20):
        evened = probabilities / (evened.mean(axis=0) + _EVENING_FLOOR) ** _EVENING_POWER
        evened /= evened.sum(axis=1, keepdims=True)
    return evened
