"""Plots of heatmap scores. Controls are grey."""

from pathlib import Path

import pandas as pd

from plant_models.reporting.canvas import figure, series_style

_TITLES = {
    "hit": "peak on a lesion\n(higher is better)",
    "heat_on_lesions": "heat on lesions\n(higher is better)",
    "deletion": "confidence with the hottest\nplaces blurred (lower is better)",
    "insertion": "confidence with only those\nplaces sharp (higher is better)",
    "randomised_similarity": "likeness to a scrambled\nmodel's map (near 0 is better)",
}


def plot_scores(summary: pd.DataFrame, title: str, file: Path) -> None:
    measures = [name for name in _TITLES if name in summary]
    names = [f"{name} ({n})" for name, n in summary["n"].items()]
    colours = ["grey" if name.startswith("control") else "C0" for name in summary.index]
    with figure(
        file, f"{title}: heatmap scores (photos in brackets)", 3 + 2.7 * len(measures), 1.5 + 0.3 * len(summary)
    ) as drawing:
        panels = drawing.subplots(1, len(measures), sharey=True, squeeze=False)[0]
        for axes, name in zip(panels, measures, strict=True):
            axes.bar_label(axes.barh(names, summary[name], color=colours), fmt="%.2f", padding=2, size=8)
            axes.set_title(_TITLES[name], size=10)
            axes.margins(x=0.25)
        panels[0].invert_yaxis()


def plot_curves(curves: pd.DataFrame, title: str, file: Path) -> None:
    actions = {"deletion": "blurred", "insertion": "restored"}
    with figure(file, title, 12, 4.8) as drawing:
        for axes, (kind, action) in zip(drawing.subplots(1, 2, sharey=True), actions.items(), strict=True):
            for index, (name, curve) in enumerate(curves[curves["curve"] == kind].groupby("method", sort=False)):
                control = (
                    {"color": "grey", "linestyle": "--", "marker": "x+1|"[index % 4]}
                    if name.startswith("control")
                    else {}
                )
                axes.plot(
                    curve["fraction"], curve["probability"], label=name, markersize=4, **series_style(index) | control
                )
            axes.set(
                title=kind,
                xlabel=f"share of pixels {action}, hottest first",
                ylabel="probability of the predicted class",
            )
        axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), fontsize=9)
