"""Plots of how far a model's answers can be trusted: reliability, coverage and robustness."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from plant_models.evaluation.intervals import wilson_interval
from plant_models.evaluation.reliability import confidence_bins, unscaled
from plant_models.reporting.canvas import WIDTH


def plot_reliability(drawing: Figure, labels: np.ndarray, probabilities: np.ndarray, temperature: float) -> None:
    correct = probabilities.argmax(axis=1) == labels
    series = [
        ("before confidence was adjusted", "0.7", unscaled(probabilities, temperature)),
        ("the model as you use it, with 95% interval", "black", probabilities),
    ]
    drawing.set_size_inches(WIDTH, 5.4)
    axes, counts = drawing.subplots(2, 1, sharex=True, height_ratios=(4, 1))
    axes.plot([0, 1], [0, 1], ":", color="grey", label="as often right as it claims")
    for name, colour, values in series:
        photos = pd.DataFrame({"confidence": values.max(axis=1), "correct": correct})
        grouped = photos.groupby(confidence_bins(values.max(axis=1)))
        means, sizes = grouped.mean(), grouped.size()
        bounds = np.array(list(map(wilson_interval, means["correct"], sizes, strict=True))).T
        margins = np.abs(bounds - means["correct"].to_numpy())
        axes.errorbar(
            means["confidence"], means["correct"], margins, fmt="o-", color=colour, elinewidth=0.6, label=name
        )
        counts.plot(means["confidence"], sizes, "o", color=colour)
    axes.set(ylabel="Best guesses that were right")
    counts.set(xlabel="The model's confidence", ylabel="Photos", yscale="log", ylim=(0.5, 3 * len(labels)))
    counts.yaxis.set_major_formatter("{x:g}")
    counts.minorticks_off()
    for axis in (axes.yaxis, counts.xaxis):
        axis.set_major_formatter(PercentFormatter(1))
    drawing.legend(loc="outside lower center")


def plot_coverage(drawing: Figure, correct: np.ndarray, facts: pd.Series) -> None:
    """`correct` starts with the most confident photo. `facts` is the photos' row of `calibration.csv`."""
    answered = np.arange(1, len(correct) + 1)
    axes = drawing.subplots()
    axes.plot(
        answered / len(correct), correct.cumsum() / answered, color="grey", label="answering the most confident first"
    )
    axes.plot(1 - facts["unsure"], facts["accuracy_when_sure"], "o", color="black", label="the model as you use it")
    axes.set(xlabel="Photos answered", ylabel="Answers that were right")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    drawing.legend(loc="outside lower center")


def plot_robustness(drawing: Figure, table: pd.DataFrame) -> None:
    """`table` is `robustness.csv`. Every panel starts from the unaltered photos."""
    clean, changes = table.iloc[:1], table.iloc[1:].groupby("change", sort=False)
    drawing.set_size_inches(WIDTH, 5.6)
    panels = drawing.subplots(-(-changes.ngroups // 2), 2, sharey=True)
    for axes, (change, rows) in zip(panels.flat, changes, strict=False):
        steps = pd.concat([clean, rows])
        names = ["none", *(f"{amount:g}" for amount in rows["amount"])]
        axes.fill_between(names, steps["accuracy_low"], steps["accuracy_high"], color="0.9")
        lines = [
            *axes.plot(names, steps["accuracy"], "o-", color="black", label="best guess right, with 95% interval"),
            *axes.plot(names, steps["unsure"], "s--", color="grey", label="called unsure"),
        ]
        axes.set(title=change, ylim=(-0.03, 1.03))
        axes.set_xlabel(rows["unit"].iloc[0], size=8.5)
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    drawing.legend(handles=lines, loc="outside lower center")
