"""A comparison as a Markdown table, a LaTeX table and a plot."""

from pathlib import Path

import pandas as pd
from matplotlib.ticker import PercentFormatter

from plant_models.files import write_table, write_text
from plant_models.reporting.canvas import figure
from plant_models.reporting.page import markdown_text

_LATEX = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": "$<$",
    ">": "$>$",
    "|": "$|$",
    "[": "{[}",
}
_LATEX |= {mark: f"\\{mark}" for mark in "&%$#_{}"}
# The columns that a reader sees, where the summary has them: heading, factor and format.
_SHOWN = {
    "runs": ("Runs", 1, ".0f"),
    "train_accuracy": ("Training %", 100, ".1f"),
    "val_accuracy": ("Validation %", 100, ".1f"),
    "accuracy": ("Test %", 100, ".1f"),
    "accuracy_std": ("Spread", 100, ".1f"),
    "accuracy_low": ("95% from", 100, ".1f"),
    "accuracy_high": ("to", 100, ".1f"),
    "seconds": ("Training s", 1, ".0f"),
    "parameters": ("Parameters", 1, ",.0f"),
    "gflops": ("GFLOPs", 1, ".3g"),
    "megabytes": ("MB", 1, ".1f"),
    "milliseconds": ("ms a photo", 1, ".1f"),
    "published_accuracy": ("Published %", 100, ".2f"),
}


def write_summary(summary: pd.DataFrame, varied: list[str], title: str, verdict: str, folder: Path) -> None:
    """Writes `summary` as .csv, .md, .tex and .png."""
    write_table(folder / "summary.csv", summary)
    shown = readable(summary, varied)
    write_text(folder / "summary.md", f"{markdown_text(title)}\n\n{as_markdown(shown)}\n{markdown_text(verdict)}\n")
    write_text(folder / "summary.tex", _as_latex(shown, len(varied), f"{title}. {verdict}"))
    _plot(summary, varied, title, folder / "summary.png")


def readable(summary: pd.DataFrame, varied: list[str]) -> pd.DataFrame:
    shown = summary[varied].astype(str).rename(columns=lambda name: name.replace("_", " ").capitalize())
    for name, (heading, factor, form) in _SHOWN.items():
        if name in summary and summary[name].notna().any():
            shown[heading] = ["–" if pd.isna(value) else format(value * factor, form) for value in summary[name]]
    return shown


def as_markdown(table: pd.DataFrame) -> str:
    header, *rows = (f"| {' | '.join(map(markdown_text, row))} |\n" for row in [list(table), *table.to_numpy()])
    return header + "|---" * table.shape[1] + "|\n" + "".join(rows)


def _as_latex(table: pd.DataFrame, text_columns: int, caption: str) -> str:
    def escape(text: str) -> str:
        return "".join(_LATEX.get(character, character) for character in text)

    header, *rows = (" & ".join(map(escape, row)) + r" \\" for row in [list(table), *table.to_numpy()])
    columns = "l" * text_columns + "r" * (table.shape[1] - text_columns)
    body = [rf"\begin{{tabular}}{{{columns}}}", r"\hline", header, r"\hline", *rows, r"\hline", r"\end{tabular}"]
    return "\n".join([r"\begin{table}", r"\centering", rf"\caption{{{escape(caption)}}}", *body, r"\end{table}", ""])


def _plot(summary: pd.DataFrame, varied: list[str], title: str, file: Path) -> None:
    names = summary[varied].astype(str).agg(", ".join, axis=1)
    margins = [summary["accuracy"] - summary["accuracy_low"], summary["accuracy_high"] - summary["accuracy"]]
    with figure(file, title, 8, 2 + 0.4 * len(summary)) as drawing:
        axes = drawing.subplots()
        axes.errorbar(
            summary["accuracy"],
            names,
            xerr=[side.clip(0) for side in margins],
            fmt="o",
            capsize=3,
            label="test, with 95% interval",
        )
        axes.plot(summary["val_accuracy"], names, "x", label="validation")
        axes.set(xlabel="accuracy", ylabel=", ".join(varied).replace("_", " "), ylim=(len(summary) - 0.5, -0.5))
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        drawing.legend(loc="outside lower center", ncols=2)
