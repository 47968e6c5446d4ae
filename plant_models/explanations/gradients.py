"""SmoothGrad and integrated gradients, through tf-explain's raw gradient functions."""

from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from tf_explain import core

from plant_models.backend import require_tensorflow
from plant_models.explanations.explainer import ExplainedModel, Explainer, Traced

NOISY_COPIES = 8
NOISE = 0.1 * 255
BASELINE = 127.5
_AT_ONCE = 4


class _TargetLogit:
    """Stands in for the model, with the target as class 0, so that one trace serves every class."""

    output = tf.TensorSpec((None, 2))

    def __init__(self, model: keras.Model, as_probabilities: bool) -> None:
        self.model, self.as_probabilities = model, as_probabilities
        self.target = tf.Variable(0, trainable=False)

    def __call__(self, images: Any) -> Any:
        logit = tf.gather(self.model(images, training=False), self.target, axis=1)[:, None]
        if not self.as_probabilities:
            return logit
        # SmoothGrad differentiates -log(p). For this p, that is exactly minus the logit's gradient.
        p = tf.exp(logit - tf.stop_gradient(logit)) / 2
        return tf.concat([p, 1 - p], axis=1)


class _MeanGradient(Explainer):
    fine = True
    as_probabilities = False

    def __init__(self, model: ExplainedModel, name: str = "") -> None:
        require_tensorflow(f"The {name} method")
        super().__init__(model, name)
        self.logit = _TargetLogit(model.network, self.as_probabilities)

    def _mean_gradients(self, traced: Traced, copies: Callable[[np.ndarray], np.ndarray], average: Any) -> np.ndarray:
        means = []
        for pixels, target in zip(traced.batch["image"].astype(np.float32), traced.targets, strict=True):
            self.logit.target.assign(target)
            groups = copies(pixels).reshape(-1, _AT_ONCE, *pixels.shape)
            means.append(np.mean([average(tf.constant(group), self.logit, 0, _AT_ONCE)[0] for group in groups], axis=0))
        return np.stack(means)


class SmoothGrad(_MeanGradient):
    """The size of the logit's mean gradient over noisy copies (Smilkov et al., 2017)."""

    as_probabilities = True

    def heatmaps(self, traced: Traced) -> np.ndarray:
        def noisy(pixels: np.ndarray) -> np.ndarray:
            return pixels + NOISE * self.model.rng().standard_normal((NOISY_COPIES, *pixels.shape), np.float32)

        return np.abs(self._mean_gradients(traced, noisy, core.SmoothGrad.get_averaged_gradients)).sum(axis=-1)


class IntegratedGradients(_MeanGradient):
    """Each pixel's share of the logit's rise from a grey picture (Sundararajan et al., 2017)."""

    steps = 20

    def heatmaps(self, traced: Traced) -> np.ndarray:
        midpoints = (np.arange(self.steps, dtype=np.float32)[:, None, None, None] + 0.5) / self.steps

        def path(pixels: np.ndarray) -> np.ndarray:
            return BASELINE + midpoints * (pixels - BASELINE)

        gradients = self._mean_gradients(traced, path, core.IntegratedGradients.get_integrated_gradients)
        # tf-explain leaves this factor out.
        return (gradients * (traced.batch["image"].astype(np.float32) - BASELINE)).sum(axis=-1)
