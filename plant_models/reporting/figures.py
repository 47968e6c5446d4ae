"""The plots of a run: curves, the confusion matrix and ROC. Colours are kept for the classes."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter
from sklearn.metrics import auc, confusion_matrix, roc_curve

from plant_models.reporting.canvas import WIDTH, series_style, short

_MOST_ROC_NAMES = 10


def plot_history(drawing: Figure, history: pd.DataFrame) -> None:
    panels = drawing.subplots(2, 1, sharex=True)
    for axes, (name, meaning) in zip(
        panels, {"accuracy": "Photos named rightly", "loss": "Error (loss)"}.items(), strict=True
    ):
        axes.plot(history["epoch"], history[name], ".--", color="grey", label="training photos")
        if f"val_{name}" in history:
            axes.plot(history["epoch"], history[f"val_{name}"], ".-", color="black", label="validation photos")
        axes.axvline(history["epoch"][history["chosen"].idxmax()], color="black", linestyle=":", label="the round kept")
        axes.set(ylabel=meaning)
    axes.set(xlabel="Round of training (epoch)")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    panels[0].yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    drawing.legend(handles=axes.lines, loc="outside lower center", ncols=2)


def plot_confusion(drawing: Figure, labels: np.ndarray, predicted: np.ndarray, classes: list[str]) -> None:
    """The figure grows with the classes, so that names and counts stay legible."""
    counts = confusion_matrix(labels, predicted, labels=range(len(classes)))
    shares = counts / counts.sum(axis=1, keepdims=True).clip(1)
    names = [short(name) for name in classes]
    few = len(classes) <= 12
    side = max(WIDTH, len(classes) * (0.5 if few else 0.21) + 0.075 * max(map(len, names)) + 0.8)
    drawing.set_size_inches(side, side + 0.3)
    axes = drawing.subplots()
    axes.imshow(shares, cmap="Greys", vmin=0, vmax=1.2)
    for row, column in np.argwhere(counts):
        colour = "white" if shares[row, column] > 0.65 else "black"
        style = {"ha": "center", "va": "center", "color": colour, "size": 11 if few else 7.5}
        axes.text(column, row, counts[row, column], style, in_layout=False)
    places, size = np.arange(len(names)), 10 if few else 8.5
    axes.set_xticks(places, names, rotation=40 if few else 90, ha="right" if few else "center", size=size)
    axes.set_yticks(places, names, size=size)
    # Lines lead the eye from a cell to its two names.
    axes.hlines(places + 0.5, -0.5, len(names) - 0.5, color="0.88", linewidth=0.6)
    axes.vlines(places + 0.5, -0.5, len(names) - 0.5, color="0.88", linewidth=0.6)
    axes.set(xlabel="The model's best guess", ylabel="The photo's label")


def plot_roc(drawing: Figure, presence: np.ndarray, probabilities: np.ndarray, classes: list[str]) -> None:
    """Each class against the rest. `presence` is (photo, class). Of many classes, the ten weakest are named."""
    curves = {
        index: roc_curve(presence[:, index], probabilities[:, index])[:2]
        for index in range(len(classes))
        if 0 < presence[:, index].sum() < len(presence)
    }
    drawing.set_size_inches(WIDTH, 4.4 + 0.2 * min(len(curves), _MOST_ROC_NAMES))
    axes = drawing.subplots()
    axes.plot([0, 1], [0, 1], ":", color="grey")
    for place, index in enumerate(sorted(curves, key=lambda index: auc(*curves[index]))):
        if place < _MOST_ROC_NAMES:
            name = f"AUC {auc(*curves[index]):.3f}  {short(classes[index])}"
            axes.plot(*curves[index], label=name, markevery=0.25, markersize=4, **series_style(index))
        else:
            axes.plot(*curves[index], color="lightgrey", linewidth=0.8, zorder=0)
    axes.set(xlabel="Other photos taken for the class (false alarms)", ylabel="Photos of the class found")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    if curves:
        drawing.legend(loc="outside lower center", fontsize=9)
