"""Plots of how far a model's answers can be trusted: reliability, coverage and robustness."""

from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.ticker import PercentFormatter

from plant_models.evaluation.intervals import wilson_interval
from plant_models.evaluation.reliability import confidence_bins, unscaled
from plant_models.reporting.canvas import figure


def plot_reliability(labels: np.ndarray, probabilities: np.ndarray, facts: pd.Series, title: str, file: Path) -> None:
    """`facts` is the photos' row of `calibration.csv`."""
    correct = probabilities.argmax(axis=1) == labels
    series = {
        f"before scaling: error {facts['ece_before']:.1%}": unscaled(probabilities, facts["temperature"]),
        f"after: error {facts['ece']:.1%}": probabilities,
    }
    with figure(file, title, 6.5, 5.5) as drawing:
        axes, counts = drawing.subplots(2, 1, sharex=True, height_ratios=(4, 1))
        axes.plot([0, 1], [0, 1], ":", color="grey", label="perfect")
        for name, values in series.items():
            photos = pd.DataFrame({"confidence": values.max(axis=1), "correct": correct})
            grouped = photos.groupby(confidence_bins(values.max(axis=1)))
            means, sizes = grouped.mean(), grouped.size()
            bounds = np.array(list(map(wilson_interval, means["correct"], sizes))).T
            margins = np.abs(bounds - means["correct"].to_numpy())
            axes.errorbar(means["confidence"], means["correct"], margins, fmt="o-", elinewidth=0.6, label=name)
            counts.plot(means["confidence"], sizes, "o")
        axes.set(ylabel="accuracy, with 95% interval")
        counts.set(xlabel="confidence", ylabel="photos", yscale="log", ylim=(0.5, 3 * len(labels)))
        counts.yaxis.set_major_formatter("{x:g}")
        counts.minorticks_off()
        for axis in (axes.yaxis, counts.xaxis):
            axis.set_major_formatter(PercentFormatter(1))
        drawing.legend(loc="outside lower center", ncols=3, fontsize=9)


def plot_coverage(labels: np.ndarray, probabilities: np.ndarray, facts: pd.Series, title: str, file: Path) -> None:
    correct = (probabilities.argmax(axis=1) == labels)[np.argsort(-probabilities.max(axis=1), kind="stable")]
    answered = np.arange(1, len(correct) + 1)
    with figure(file, title, 6.5, 5.5) as drawing:
        axes = drawing.subplots()
        axes.plot(answered / len(correct), correct.cumsum() / answered, label="answering the most confident first")
        axes.plot(1 - facts["unsure"], facts["accuracy_when_sure"], "o", label="answering all that are not unsure")
        axes.set(xlabel="share of the photos answered", ylabel="accuracy on those")
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_formatter(PercentFormatter(1))
        drawing.legend(loc="outside lower center", ncols=2, fontsize=9)


def plot_robustness(table: pd.DataFrame, title: str, file: Path) -> None:
    """`table` is `robustness.csv`. Every panel starts from the unaltered photos."""
    clean, altered = table.iloc[:1], table.iloc[1:]
    with figure(file, title, 11, 3.8) as drawing:
        panels = drawing.subplots(1, altered["change"].nunique(), sharey=True)
        for axes, (change, rows) in zip(panels, altered.groupby("change", sort=False), strict=True):
            steps = pd.concat([clean, rows])
            names = ["none", *(f"{amount:g}" for amount in rows["amount"])]
            axes.fill_between(names, steps["accuracy_low"], steps["accuracy_high"], alpha=0.2)
            lines = [
                *axes.plot(names, steps["accuracy"], "o-", label="accuracy, with 95% interval"),
                *axes.plot(names, steps["unsure"], "s--", label="called unsure"),
            ]
            axes.set(title=change, xlabel=rows["unit"].iloc[0], ylim=(-0.03, 1.03))
            axes.yaxis.set_major_formatter(PercentFormatter(1))
        drawing.legend(handles=lines, loc="outside lower center", ncols=2)
