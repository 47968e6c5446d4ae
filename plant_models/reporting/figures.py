"""The plots of a run: curves, the confusion matrix and ROC."""

from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.ticker import MaxNLocator, PercentFormatter
from sklearn.metrics import auc, confusion_matrix, roc_curve

from plant_models.reporting.canvas import figure, short

_MOST_ROC_NAMES = 10


def plot_history(history: pd.DataFrame, title: str, file: Path) -> None:
    with figure(file, title, 9, 3.8) as drawing:
        for axes, name in zip(drawing.subplots(1, 2), ("loss", "accuracy"), strict=True):
            axes.plot(history["epoch"], history[name], ".-", label="training (as augmented)")
            axes.plot(history["epoch"], history[f"val_{name}"], ".-", label="validation")
            axes.axvline(history["epoch"][history["chosen"].idxmax()], color="grey", linestyle=":", label="epoch kept")
            axes.set(xlabel="epoch", ylabel=name)
            axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.legend()


def plot_confusion(labels: np.ndarray, predicted: np.ndarray, classes: list[str], title: str, file: Path) -> None:
    """The figure grows with the classes, so that names and counts stay legible."""
    counts = confusion_matrix(labels, predicted, labels=range(len(classes)))
    shares = counts / counts.sum(axis=1, keepdims=True).clip(1)
    names = [short(name) for name in classes]
    few = len(classes) <= 12
    side = max(3.2, len(classes) * (0.55 if few else 0.24)) + 0.075 * max(map(len, names)) + 0.8
    with figure(file, title, side + 1.2, side + 0.3) as drawing:
        axes = drawing.subplots()
        image = axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
        for row, column in np.argwhere(counts):
            colour = "white" if shares[row, column] > 0.6 else "black"
            axes.text(
                column,
                row,
                counts[row, column],
                ha="center",
                va="center",
                color=colour,
                size=10 if few else 6.5,
                in_layout=False,
            )
        axes.set_xticks(
            range(len(names)), names, rotation=40 if few else 90, ha="right" if few else "center", size=10 if few else 8
        )
        axes.set_yticks(range(len(names)), names, size=10 if few else 8)
        axes.set(xlabel="predicted", ylabel="label")
        drawing.colorbar(
            image, shrink=min(0.8, 4 / side), format=PercentFormatter(1), label="share of the label's photos"
        )


def plot_roc(labels: np.ndarray, probabilities: np.ndarray, classes: list[str], title: str, file: Path) -> None:
    """Each class against the rest. Of many classes, the ten weakest are named."""
    curves = {
        name: roc_curve(labels == index, probabilities[:, index])[:2]
        for index, name in enumerate(classes)
        if 0 < (labels == index).sum() < len(labels)
    }
    with figure(file, title, 6.5, 5.5) as drawing:
        axes = drawing.subplots()
        axes.plot([0, 1], [0, 1], ":", color="grey")
        for place, name in enumerate(sorted(curves, key=lambda name: auc(*curves[name]))):
            if place < _MOST_ROC_NAMES:
                axes.plot(*curves[name], color=f"C{place}", label=f"AUC {auc(*curves[name]):.3f}  {short(name)}")
            else:
                axes.plot(*curves[name], color="lightgrey", linewidth=0.8, zorder=0)
        axes.set(xlabel="false positive rate", ylabel="true positive rate")
        if curves:
            axes.legend(loc="lower right", fontsize=9)
