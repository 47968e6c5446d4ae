"""SmoothGrad and integrated gradients, through tf-explain's raw gradient functions."""

from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from tf_explain.core import IntegratedGradients, SmoothGrad

from plant_models.explanations.subject import Case

NOISY_COPIES = 8
NOISE = 0.1 * 255
PATH_STEPS = 20
BASELINE = 127.5
_AT_ONCE = 4


class _TargetLogit:
    """Stands in for the model, with the target as class 0, so that one trace serves every class."""

    output = tf.TensorSpec((None, 2))

    def __init__(self, model: keras.Model, as_probabilities: bool) -> None:
        self.model, self.as_probabilities = model, as_probabilities
        self.target = tf.Variable(0, trainable=False)

    def __call__(self, images: Any) -> Any:
        logit = tf.gather(self.model(images), self.target, axis=1)[:, None]
        if not self.as_probabilities:
            return logit
        # SmoothGrad differentiates -log(p). For this p, that is exactly minus the logit's gradient.
        p = tf.exp(logit - tf.stop_gradient(logit)) / 2
        return tf.concat([p, 1 - p], axis=1)


def smoothgrad(case: Case) -> np.ndarray:
    """The size of the logit's mean gradient over noisy copies (Smilkov et al., 2017)."""

    def noisy(pixels: np.ndarray) -> np.ndarray:
        return pixels + NOISE * case.rng().standard_normal((NOISY_COPIES, *pixels.shape), np.float32)

    return np.abs(_mean_gradients(case, noisy, SmoothGrad.get_averaged_gradients, as_probabilities=True)).sum(axis=-1)


def integrated_gradients(case: Case, steps: int = PATH_STEPS) -> np.ndarray:
    """Each pixel's share of the logit's rise from a grey picture (Sundararajan et al., 2017)."""
    midpoints = (np.arange(steps, dtype=np.float32)[:, None, None, None] + 0.5) / steps

    def path(pixels: np.ndarray) -> np.ndarray:
        return BASELINE + midpoints * (pixels - BASELINE)

    gradients = _mean_gradients(case, path, IntegratedGradients.get_integrated_gradients, as_probabilities=False)
    # tf-explain leaves this factor out.
    return (gradients * (case.pixels.astype(np.float32) - BASELINE)).sum(axis=-1)


def _mean_gradients(
    case: Case, copies: Callable[[np.ndarray], np.ndarray], average: Any, as_probabilities: bool
) -> np.ndarray:
    model = case.subject.kept(
        ("target logit", as_probabilities), lambda: _TargetLogit(case.subject.model, as_probabilities)
    )
    means = []
    for pixels, target in zip(case.pixels.astype(np.float32), case.targets, strict=True):
        model.target.assign(target)
        groups = copies(pixels).reshape(-1, _AT_ONCE, *pixels.shape)
        means.append(np.mean([average(tf.constant(group), model, 0, _AT_ONCE)[0] for group in groups], axis=0))
    return np.stack(means)
