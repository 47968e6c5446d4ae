"""Rounding a kernel to 8 bits so that its outputs, rather than its weights, change least.

Each weight's error is made up for by the weights that are still to be rounded, as in GPTQ (Frantar et al., 2022), and
what is left of the mean error by the bias.
"""

from math import prod
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.linalg import cholesky

_ROWS_A_PICTURE = 256
# A wider kernel's covariance would take gigabytes, so each of its weights is rounded alone.
_MOST_INPUTS = 5000
# Keeps the covariance of a few photos from being trusted too far.
_DAMPING = 0.02
_BLOCK = 64


class KernelInputs:
    """The mean and covariance of what a kernel is applied to. `window` is its shape after the output axis."""

    def __init__(self, window: tuple[int, ...]) -> None:
        self.window, self.width = window, prod(window)
        self.random = np.random.default_rng(0)
        self.count = 0
        self.means: list[np.ndarray] = []
        self.reach = np.zeros(window[-1], np.float32)
        self.sums = np.zeros(self.width)
        self.products = np.zeros((self.width, self.width), np.float32) if self.width <= _MOST_INPUTS else None

    def add(self, tensor: np.ndarray) -> None:
        """One picture's tensor."""
        channels = tensor.reshape(-1, self.window[-1])
        self.means.append(channels.mean(axis=0, dtype=np.float64))
        self.reach = np.maximum(self.reach, np.abs(channels).max(axis=0))
        if self.products is not None:
            rows = self._sample(tensor)
            self.count += len(rows)
            self.sums += rows.sum(axis=0, dtype=np.float64)
            self.products += rows.T @ rows

    def _sample(self, tensor: np.ndarray) -> np.ndarray:
        if len(self.window) == 1:
            windows = tensor.reshape(1, -1, self.width)
        else:
            short = np.maximum(np.subtract(self.window, tensor.shape[1:]), 0)
            windows = sliding_window_view(np.pad(tensor[0], [(0, each) for each in short]), self.window)
        places = self.random.permutation(prod(windows.shape[:2]))[:_ROWS_A_PICTURE]
        return windows[np.unravel_index(places, windows.shape[:2])].reshape(-1, self.width)

    def balancing_steps(self, kernel: np.ndarray) -> np.ndarray:
        """A unit for each channel, in which its values and its weights are alike in size (Xiao et al., 2023)."""
        values, weights = self.reach, np.abs(kernel).reshape(-1, self.window[-1]).max(axis=0)
        values, weights = (each.clip(each.max() / 1000 + 1e-12) for each in (values, weights))
        return np.sqrt(values / weights)

    def rounded(self, kernel: np.ndarray, bias: Any, steps: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The int8 kernel, each output's scale, and a bias that keeps each output's mean.

        The kernel is for inputs that are counted in `steps`, with one for each channel.
        """
        steps = np.resize(steps, self.width).astype(np.float32)
        weights = kernel.reshape(-1, self.width) * steps
        # Counted in these scales, the bias must fit 32 bits.
        scales = np.maximum(np.abs(weights).max(axis=1) / 127, np.abs(bias) / 2**30).clip(1e-12)
        exact = weights / scales[:, None]
        if self.products is None:
            rounded = np.round(exact)
        else:
            covariance = (self.products - np.outer(self.sums, self.sums) / self.count) / np.outer(steps, steps)
            rounded = _passing_errors_on(exact, covariance)
        drift = scales * ((rounded - exact) @ np.float32(np.resize(np.mean(self.means, axis=0), self.width) / steps))
        return rounded.astype(np.int8).reshape(kernel.shape), scales, bias - drift


def _passing_errors_on(weights: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    variances = covariance.diagonal().clip(0)
    covariance = covariance + np.diag(_DAMPING * (variances + variances.mean() / 10) + 1e-9)
    # Inputs that vary most go first, while there are still others to make up for them.
    order = np.argsort(-variances)
    backwards = order[::-1]
    factor = cholesky(covariance[np.ix_(backwards, backwards)], lower=True)[::-1, ::-1]
    shares = (factor / factor.diagonal()).astype(np.float32)
    exact = weights.T[order]
    errors, rounded = np.zeros_like(exact), np.zeros_like(exact)
    for start in range(0, len(order), _BLOCK):
        wanted = exact[start : start + _BLOCK] + shares[:start, start : start + _BLOCK].T @ errors[:start]
        for place, row in enumerate(wanted, start):
            rounded[place] = np.round(row + shares[start:place, place] @ errors[start:place]).clip(-127, 127)
            errors[place] = exact[place] - rounded[place]
    return rounded[np.argsort(order)].T
