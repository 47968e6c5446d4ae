"""A comparison as tables for a paper, in Markdown and LaTeX, and as a plot."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from textwrap import fill
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.ticker import PercentFormatter

from plant_models.files import write_table, write_text
from plant_models.reporting.canvas import figure, short
from plant_models.reporting.page import markdown_text
from plant_models.settings import OPTIMIZERS

_MODELS = (
    "PlantXViT", "PlantXViT-Lite", "CBAM-VGG16", "VGG16", "EfficientNetV2-B0", "GCN", "GAT", "GCN-GAT", "DINOv2",
)  # fmt: skip
_PROPER_NAMES = {"model": {name.lower(): name for name in _MODELS}, "optimizer": OPTIMIZERS}
_SETTING_NAMES = {"clahe": "CLAHE", "l2": "L2", "xla": "XLA", "gpus": "GPUs"}


@dataclass(frozen=True)
class _Column:
    heading: str
    form: str
    factor: int = 1
    best: str = ""  # max or min, where the best is set in bold


# The papers' metrics, on the test photos.
METRICS = {
    "loss": _Column("Loss", ".3f", best="min"),
    "accuracy": _Column("Accuracy %", ".1f", 100, "max"),
    "macro_precision": _Column("Precision %", ".1f", 100, "max"),
    "recall": _Column("Recall %", ".1f", 100, "max"),
    "f1": _Column("F1 %", ".1f", 100, "max"),
    "auc": _Column("AUC", ".3f", best="max"),
    "kappa": _Column("Kappa", ".3f", best="max"),
}
# The columns that a reader sees, where the summary has them.
_SHOWN = {
    "runs": _Column("Runs", ".0f"),
    "test_photos": _Column("Photos", ",.0f"),
    "train_accuracy": _Column("Training %", ".1f", 100),
    "val_accuracy": _Column("Validation %", ".1f", 100),
    **METRICS,
    "accuracy_low": _Column("Accuracy from", ".1f", 100),
    "accuracy_high": _Column("to", ".1f", 100),
    "seconds": _Column("Training s", ".0f"),
    "parameters": _Column("Parameters", ",.0f"),
    "gflops": _Column("GFLOPs", ".3g"),
    "megabytes": _Column("MB", ".1f"),
    "milliseconds": _Column("ms a photo", ".1f"),
    "published_accuracy": _Column("Published %", ".2f", 100),
}
_NOT_IN_LATEX = ("train_accuracy", "val_accuracy", "accuracy_low", "accuracy_high", "seconds")
_NOT_IN_TERMINAL = ("loss", "macro_precision", "recall", "auc", "kappa")
_LEGEND = (
    "Scores on the test photos, as mean ± SD where there are several runs. Precision, recall, F1 and AUC are averaged "
    "over the classes (macro averages)."
)
# pandas leaves these alone, and LaTeX's default text font lacks them.
_LATEX_MARKS = str.maketrans({"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "±": r"$\pm$"})
_LATEX_TABLE = r"""%% Needs \usepackage{booktabs,graphicx}
\begin{table}
\centering
\caption{%(caption)s}
\smallskip
\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%%
%(tabular)s}
\par\smallskip{\footnotesize\raggedright %(note)s\par}
\end{table}
"""


def proper_name(setting: str, value: Any) -> str:
    """A setting's value as a paper writes it: RMSProp for `rmsprop`."""
    return "none" if pd.isna(value) else _PROPER_NAMES.get(setting, {}).get(value, str(value))


def setting_name(varied: Mapping[str, Any]) -> str:
    """A row's name in a sentence, such as `PlantXViT, SGD, patch size 3`."""
    return ", ".join(
        proper_name(name, value) if name in _PROPER_NAMES else f"{_words(name)} {proper_name(name, value)}"
        for name, value in varied.items()
    )


def title_of(summary: pd.DataFrame) -> str:
    models, data, recipes = (
        ", ".join(proper_name(name, value) for value in summary[name].unique()) for name in ("model", "data", "recipe")
    )
    return f"{models} on {data} ({recipes})"


def write_summary(summary: pd.DataFrame, varied: list[str], title: str, verdict: str, folder: Path) -> None:
    """Writes `summary` as .csv, .md, .tex, .png and .pdf."""
    bold = " The best is in bold." if len(summary) > 1 else ""
    _write_tables(summary, varied, f"{title}. {_LEGEND}{bold}", verdict, folder / "summary", _best(summary))
    _plot(summary, varied, title, folder / "summary.png")


def write_held_out(scores: pd.DataFrame, varied: list[str], title: str, folder: Path) -> None:
    caption = f"{title}, tested on each site or season in turn, after training on the others. {_LEGEND}"
    note = "The mean counts each alike, however many photos it has. The SD is over repeats of the training."
    _write_tables(scores, [*varied, "held_out"], caption, note, folder / "held_out")


def _write_tables(
    scores: pd.DataFrame, varied: list[str], caption: str, note: str, stem: Path, bold: pd.DataFrame | None = None
) -> None:
    """Writes .csv, .md and .tex. `bold` marks cells by their heading."""
    write_table(stem.with_suffix(".csv"), scores)
    markdown = as_markdown(readable(scores, varied, ()), bold)
    write_text(stem.with_suffix(".md"), f"{markdown_text(caption)}\n\n{markdown}\n{markdown_text(note)}\n")
    latex = as_latex(readable(scores, varied, _NOT_IN_LATEX), len(varied), caption, note, bold)
    write_text(stem.with_suffix(".tex"), latex)


def readable(summary: pd.DataFrame, varied: list[str], leaving_out: Collection[str] = _NOT_IN_TERMINAL) -> pd.DataFrame:
    """The table as text, under its headings."""
    shown = pd.DataFrame({_heading(name): [proper_name(name, value) for value in summary[name]] for name in varied})
    for name, column in _SHOWN.items():
        if name in summary and name not in leaving_out and summary[name].notna().any():
            deviations = summary.get(f"{name}_std", [np.nan] * len(summary))
            shown[column.heading] = [_cell(column, *pair) for pair in zip(summary[name], deviations, strict=True)]
    return shown


def as_markdown(table: pd.DataFrame, bold: pd.DataFrame | None = None) -> str:
    cells = table.map(lambda text: markdown_text(" ".join(text.split())))
    cells = cells.mask(_marked(table, bold), "**" + cells + "**")
    header, *rows = (f"| {' | '.join(row)} |\n" for row in [map(markdown_text, table), *cells.to_numpy()])
    return header + "|---" * table.shape[1] + "|\n" + "".join(rows)


def as_latex(table: pd.DataFrame, text_columns: int, caption: str, note: str, bold: pd.DataFrame | None = None) -> str:
    # Braces keep a row's opening [ or * from being read as a part of the line break before it.
    styled = table.style.hide().format(_latex_marks, escape="latex").format_index(escape="latex", axis="columns")
    styled = styled.format(lambda text: f"{{{_latex_marks(text)}}}", table.columns[:1], escape="latex")
    styled = styled.apply(lambda _: np.where(_marked(table, bold), "textbf:--rwrap", ""), axis=None)
    tabular = styled.to_latex(column_format="l" * text_columns + "r" * (table.shape[1] - text_columns), hrules=True)
    return _LATEX_TABLE % {"caption": _latex_text(caption), "tabular": tabular.strip(), "note": _latex_text(note)}


def _latex_marks(text: str) -> str:
    return " ".join(text.split()).translate(_LATEX_MARKS)


def _latex_text(text: str) -> str:
    """pandas escapes only the cells of a table."""
    return pd.DataFrame([text]).style.hide().hide(axis="columns").format(_latex_marks, escape="latex").to_string()[:-1]


def _words(setting: str) -> str:
    return _SETTING_NAMES.get(setting, setting.replace("_", " "))


def _heading(setting: str) -> str:
    return _words(setting)[0].upper() + _words(setting)[1:]


def _cell(column: _Column, *mean_and_deviation: float) -> str:
    numbers = [format(value * column.factor, column.form) for value in mean_and_deviation if pd.notna(value)]
    return " ± ".join(numbers) or "–"


def _best(summary: pd.DataFrame) -> pd.DataFrame:
    """Scores that print alike are equally good."""
    best = pd.DataFrame(index=range(len(summary)))
    for name, column in METRICS.items():
        if name in summary and summary[name].count() > 1:
            top = _cell(column, summary[name].agg(column.best))
            best[column.heading] = [_cell(column, value) == top for value in summary[name]]
    return best


def _marked(table: pd.DataFrame, bold: pd.DataFrame | None) -> pd.DataFrame:
    marks = pd.DataFrame() if bold is None else bold
    return marks.reindex(index=table.index, columns=table.columns, fill_value=False).astype(bool)


def _plot(summary: pd.DataFrame, varied: list[str], title: str, file: Path) -> None:
    names = readable(summary, varied).iloc[:, : len(varied)]
    margins = [summary["accuracy"] - summary["accuracy_low"], summary["accuracy_high"] - summary["accuracy"]]
    with figure(file, fill(title, 75), 8, 2 + 0.4 * len(summary)) as drawing:
        axes, places = drawing.subplots(), range(len(summary))
        axes.errorbar(
            summary["accuracy"],
            places,
            xerr=[side.clip(0) for side in margins],
            fmt="o",
            capsize=3,
            label="test, with 95% interval",
        )
        axes.plot(summary["val_accuracy"], places, "x", label="validation", zorder=3)
        axes.set_yticks(places, [", ".join(map(short, row)) for row in names.to_numpy()])
        axes.set(xlabel="Accuracy", ylabel=fill(", ".join(names), 30), ylim=(len(summary) - 0.5, -0.5))
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        drawing.legend(loc="outside lower center", ncols=2)
