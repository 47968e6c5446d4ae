"""A survey's summary for a reader: as a plot, and as a table for the terminal."""

import textwrap
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

_MEANS = {"mean_grade": "mean grade", "mean_percent_diseased": "mean % of leaf diseased"}
_MOST_DISEASES = 10
_MOST_GROUPS = 200
_PANELS_ACROSS = 6


def readable_survey(groups: pd.DataFrame, summary: pd.DataFrame) -> pd.DataFrame:
    """`groups` names the group of each row of `summary`. What holds for a whole group is given once."""
    shown = summary["disease"].isin(_commonest(summary))
    groups, summary = groups[shown], summary[shown]

    def with_interval(name: str, form: str) -> list[str]:
        return [
            "none"
            if np.isnan(value)
            else f"{value:{form}}" + (f" ({low:{form}} to {high:{form}})" if high >= 0 else "")
            for value, low, high in summary[[name, f"{name}_low", f"{name}_high"]].to_numpy(float)
        ]

    means = {title: with_interval(name, ".2f") for name, title in _MEANS.items() if name in summary}
    once = pd.concat([groups, summary[["photos", "unread", "unsure"]].assign(**means)], axis="columns").astype(str)
    once.loc[groups.duplicated()] = ""
    each = summary[["disease", "diseased"]].assign(**{"incidence (95% interval)": with_interval("incidence", ".0%")})
    return pd.concat([once, each], axis="columns")


def plot_survey(groups: pd.DataFrame, summary: pd.DataFrame, method: str, file: Path) -> None:
    """A panel for each disease and each mean, and in it a line for each group. `method` is the caption."""
    from plant_models.reporting.canvas import figure, short

    diseases, first = _commonest(summary), ~groups.duplicated()
    panels = [
        (short(name, 30), "incidence, % of leaves", 100 * _estimates(summary[summary["disease"] == name], "incidence"))
        for name in diseases
    ]
    panels += [
        ("severity", title, _estimates(summary[first], name)) for name, title in _MEANS.items() if name in summary
    ]
    names = [
        f"{short(', '.join(group))}  ({photos - unread} photos, {unsure} unsure)"
        for group, (photos, unread, unsure) in zip(
            groups[first].to_numpy(), summary.loc[first, ["photos", "unread", "unsure"]].to_numpy(), strict=True
        )
    ][:_MOST_GROUPS]
    if len(names) < first.sum() or len(diseases) < summary["disease"].nunique():
        method += f" Shown are {len(names)} groups and the {len(diseases)} commonest findings; the table has them all."
    # With two columns, such as plot and date, each value of the last has a colour.
    shades = pd.factorize(groups[first].iloc[:, -1])[0] if groups.shape[1] > 1 else np.zeros(len(names), int)
    colours = [f"C{shade % 10}" for shade in shades[: len(names)]]

    down = -(-len(panels) // _PANELS_ACROSS)
    across = -(-len(panels) // down)
    width = 3.4 + 2.5 * max(across, 2)
    caption = textwrap.wrap(method, int(15 * width))
    height = 0.5 + down * (1.1 + 0.24 * len(names)) + 0.15 * len(caption)
    with figure(file, f"Survey by {' and '.join(groups)}, with 95% intervals", width, height) as drawing:
        grid: Any = drawing.subplots(down, across, sharey=True, squeeze=False).ravel()
        for axes, (title, unit, estimates) in zip(grid, panels, strict=False):
            values, lows, highs = estimates[: len(names)].T
            axes.hlines(range(len(names)), lows, highs, colours)
            axes.scatter(values, range(len(names)), 22, colours, clip_on=False, zorder=3)
            axes.set(title=title, xlabel=unit, xlim=(0, None if title == "severity" else 100))
            axes.grid(color="0.92")
            axes.set_axisbelow(True)
        for axes in grid[len(panels) :]:
            axes.set_visible(False)
        grid[0].set_yticks(range(len(names)), names)
        grid[0].set_ylim(len(names) - 0.5, -0.5)
        drawing.supxlabel("\n".join(caption), size=8, color="0.3")


def _estimates(rows: pd.DataFrame, name: str) -> np.ndarray:
    return rows[[name, f"{name}_low", f"{name}_high"]].to_numpy(float)


def _commonest(summary: pd.DataFrame) -> list[str]:
    """All the diseases of a model that has few; else the commonest of those that were found."""
    found = summary.groupby("disease", sort=False)["diseased"].sum()
    if len(found) > _MOST_DISEASES:
        found = found.nlargest(int(np.clip((found > 0).sum(), 1, _MOST_DISEASES)))
    return list(found.index)
