"""A report's figures: each one's file name, title and drawing, and how to read it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from textwrap import fill

import numpy as np
from matplotlib.figure import Figure

from plant_models.reporting import confidence_figures, embeddings, figures
from plant_models.reporting.canvas import figure
from plant_models.reporting.results import Results
from plant_models.tasks import MultiLabel


@dataclass(frozen=True)
class ReportFigure:
    name: str  # one of `output_kinds.FIGURES`
    title: str
    draw: Callable[[Figure, Results], None]
    how_to_read: str
    applies: Callable[[Results], bool] = lambda results: True


def _map_of(project: Callable[[np.ndarray], np.ndarray]) -> Callable[[Figure, Results], None]:
    def draw(drawing: Figure, results: Results) -> None:
        points = project(results.embedding["features"])
        embeddings.plot_embedding(drawing, points, results.embedding["labels"], results.run.classes)

    return draw


def _has_one_label(results: Results) -> bool:
    return not isinstance(results.run.task, MultiLabel)


def _can_be_mapped(results: Results) -> bool:
    return len(np.unique(results.embedding["features"], axis=0)) >= embeddings.FEWEST_PHOTOS


FIGURE_TABLE = (
    ReportFigure(
        "confusion_matrix",
        "Which class is taken for which",
        lambda drawing, r: figures.plot_confusion(drawing, r.labels, r.probabilities.argmax(axis=1), r.run.classes),
        "Each row holds the test photos with one label, and each column is what the model said. Numbers on the "
        "diagonal are right, and all others are mistakes. A darker cell holds more of its row.",
        _has_one_label,
    ),
    ReportFigure(
        "roc",
        "Cases found against false alarms (ROC)",
        lambda drawing, r: figures.plot_roc(drawing, r.presence, r.probabilities, r.run.classes),
        "Each line shows how many photos of a class could be found, at the price of how many false alarms. The nearer "
        "it comes to the top left corner, the better; the dotted line is guessing. AUC is the area under a line. Of "
        "many classes, only the ten weakest are named.",
    ),
    ReportFigure(
        "reliability",
        "Is it as often right as it claims?",
        lambda drawing, r: confidence_figures.plot_reliability(
            drawing, r.labels, r.probabilities, r.calibration["temperature"]
        ),
        "Of the guesses made with 80% confidence, about 80% should be right. Black points below the dotted line mean "
        "that the model is too confident. A point with a long bar rests on few photos.",
        _has_one_label,
    ),
    ReportFigure(
        "coverage",
        "Answering fewer photos, more rightly",
        lambda drawing, r: confidence_figures.plot_coverage(drawing, r.tested["right"].to_numpy(), r.calibration),
        "At the right end the model answers every test photo, and further left only those that it is most confident "
        "of. The dot is where it stands when it says ‘unsure’ as it does in use.",
    ),
    ReportFigure(
        "robustness",
        "When the photos get worse",
        lambda drawing, r: confidence_figures.plot_robustness(drawing, r.table("robustness")),
        "The same test photos were spoiled in four ways, more strongly towards the right. Where the black line falls, "
        "the grey one should rise: the model then says ‘unsure’ instead of giving wrong answers.",
        lambda r: not r.optional("robustness").empty,
    ),
    ReportFigure(
        "curves",
        "How training went",
        lambda drawing, r: figures.plot_history(drawing, r.table("history")),
        "In each round the model goes through its training photos. The lines should rise in the upper panel and fall "
        "in the lower, then level off; if they have not, more rounds may help. Validation photos are kept aside to "
        "choose the best round. Photos are often altered on purpose here, so these scores may be below the final ones.",
        lambda r: not r.optional("history").empty,
    ),
    ReportFigure(
        "tsne",
        "Which photos look alike to it (t-SNE)",
        _map_of(embeddings.tsne),
        "Each dot is a test photo, coloured by its label. Photos that look alike to the model lie close together, so "
        "classes that mingle are hard for it to tell apart. Directions and long distances mean nothing.",
        _can_be_mapped,
    ),
    ReportFigure(
        "umap",
        "Which photos look alike to it (UMAP)",
        _map_of(embeddings.umap),
        "The same photos, arranged by another method, and read in the same way. Trust what both maps show.",
        lambda r: bool(find_spec("umap")) and _can_be_mapped(r),
    ),
)


def draw_figures(wanted: Iterable[ReportFigure], results: Results, folder: Path) -> dict[Path, ReportFigure]:
    """Draws those that apply, and returns them by their PNG files."""
    drawn = {folder / f"{each.name}.png": each for each in wanted if each.applies(results)}
    for file, each in drawn.items():
        # A figure is copied into talks and papers, so it names its model, data and recipe.
        source = fill(f"{results.title} ({results.run.settings.recipe} recipe)", 54)
        with figure(file, f"{each.title}\n{source}") as drawing:
            each.draw(drawing, results)
    return drawn
