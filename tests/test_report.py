"""What the report says, on made-up answers whose counts are known."""

import html
import re
import sys
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from conftest import built, explained, finished, settings_for
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from scipy.stats import binomtest
from sklearn.datasets import make_blobs
from sklearn.manifold import trustworthiness

from plant_models import reasons
from plant_models.data.dataset import prepared_store
from plant_models.data.stream import prepared_photos
from plant_models.evaluation.metrics import class_metrics, split_metrics
from plant_models.evaluation.reliability import reliability_metrics
from plant_models.explanations.evidence import Evidence
from plant_models.files import file_digest, write_table
from plant_models.output_kinds import FIGURES
from plant_models.reporting import embeddings, figures, report_figures
from plant_models.reporting.wording import share
from plant_models.training.frozen_features import cut, feature_cache
from plant_models.workflows import report
from plant_models.workflows.cached_tokens import on_cached_tokens

CLASSES = ["healthy", "mildew", "rust"]


@pytest.fixture(scope="module")
def rare(run, tmp_path_factory):
    """A cross-validated run: of 500 healthy photos 10 are taken for rust, and of 8 with rust 2 are found."""
    made = replace(run, folder=tmp_path_factory.mktemp("rare"), classes=CLASSES, notes=["A shortcut."])
    labels, guesses = np.repeat(["healthy", "rust"], [500, 8]), np.repeat([0, 2, 0, 2], [490, 10, 6, 2])
    probabilities = 0.1 + 0.7 * np.eye(3)[guesses]
    why = np.repeat([reasons.TOO_DARK, "", reasons.TOO_CLOSE, ""], [3, 501, 2, 2])
    photos = pd.DataFrame({"path": [f"leaf{number}.jpg" for number in range(508)], "split": "test"})
    scores = pd.DataFrame([split_metrics(made.task, labels, probabilities)]).assign(split="test", data=run.data["name"])
    answers = photos.assign(label=labels, predicted=np.take(CLASSES, guesses))
    confidence = reliability_metrics(made.task, labels, np.log(probabilities), why != "", 1, None)
    tables = {
        "split": photos.assign(fold=photos.index % 5),
        "predictions": answers.join(pd.DataFrame(probabilities, columns=made.task.probability_columns)),
        "confidence": photos.assign(confidence=0.8, status=np.where(why == "", "ok", "unsure"), reason=why),
        "metrics": scores,
        "sources": pd.concat([scores.assign(source="last year"), scores.assign(source="this year")]),
        "per_class": class_metrics(made.task, labels, probabilities).assign(split="test"),
        "calibration": pd.DataFrame([confidence | {"split": "test"}]),
        "history": pd.DataFrame({"epoch": [1, 2], "loss": [1, 0.5], "accuracy": [0.5, 0.9], "chosen": [0, 1]}),
    }
    for name, table in tables.items():
        write_table(made.folder / f"{name}.csv", table)
    with pytest.MonkeyPatch.context() as patch:
        curves = [each for each in report_figures.FIGURE_TABLE if each.name == "curves"]
        patch.setattr(report, "FIGURE_TABLE", curves)
        report.write_report(made, None)
    return text_of(made.folder / "report.html")


def text_of(page):
    return " ".join(html.unescape(re.sub("<.*?>", " ", page.read_text().partition("<body>")[2])).split())


def test_a_rare_class_is_not_hidden_by_a_common_one(rare):
    headline, _, rest = rare.partition("A shortcut.")
    low, high = binomtest(2, 8).proportion_ci(method="wilson")
    assert f"Averaged over 2 classes, the model recognises {(490 / 500 + 2 / 8) / 2:.0%}" in headline
    assert f"‘rust’, where it recognises 2 of 8 test photos, or 25% (95% interval {low:.0%} to {high:.0%})" in headline
    assert "97%" not in headline and "492 of 508 test photos, or 97%" in rest
    assert "Always saying ‘healthy’, the commonest class, would score 98%" in rest
    assert "under 10 test photos of ‘rust’" in rest and "no test photo of ‘mildew’" in rest


def test_it_counts_the_answers_and_says_why_the_rest_were_unsure(rare):
    assert "It answered 503 of 508 test photos, and 489 of them rightly" in rare
    assert "unsure of 5 photos: 3 because the photo is too dark; 2 because two diagnoses are too close" in rare
    assert "It took ‘rust’ for ‘healthy’ in 6 of 8 photos" in rare
    assert "Of 8 photos of diseased leaves, it called 6 healthy, and was unsure of 2" in rare


def test_every_mistake_is_listed_as_text(rare):
    assert re.findall(r"leaf(\d+)\.jpg", rare) == [str(number) for number in range(490, 506)]


def test_cross_validation_and_sources_are_shown(rare):
    assert "(cross-validation)" in rare and re.search("last year 508.*this year 508", rare)


def test_a_share_is_100_percent_only_if_nothing_is_missing():
    assert list(map(share, (0.994, 0.996, 0.99999, 1))) == ["99%", "99.6%", "99.9%", "100%"]


def test_every_figure_is_known_as_ours():
    assert {each.name for each in report_figures.FIGURE_TABLE} <= set(FIGURES)


def test_a_class_has_one_colour_in_every_figure():
    rng, labels = np.random.default_rng(0), np.arange(90) % 3
    # The last class is the weakest, so it leads the ROC's legend.
    scores, roc, dots = rng.random((90, 3)) + np.diag([1, 0.5, 0])[labels], Figure(), Figure()
    figures.plot_roc(roc, np.eye(3, dtype=bool)[labels], scores, CLASSES)
    embeddings.plot_embedding(dots, scores[:, :2], labels, CLASSES)
    of_lines = {line.get_label().split()[-1]: to_hex(line.get_color()) for line in roc.axes[0].lines[1:]}
    assert list(of_lines) == CLASSES[::-1]
    assert [of_lines[name] for name in CLASSES] == [to_hex(each.get_facecolor()) for each in dots.axes[0].collections]


def test_umap_keeps_neighbours_and_leaves_the_library_as_it_was():
    import numba

    features, njit = make_blobs(60, 20, centers=4, random_state=0)[0], numba.njit
    assert trustworthiness(features, embeddings.umap(features), n_neighbors=10) > 0.95
    assert numba.njit is njit and not {"umap", "pynndescent"} & set(sys.modules)


def test_heatmaps_that_lose_to_the_controls_are_not_shown(graph_run, leaves, tmp_path, monkeypatch):
    monkeypatch.setattr(report, "FIGURE_TABLE", [])
    run = replace(graph_run, spec=replace(graph_run.spec, default_method="attention"))
    report.draw_report(run, run.folder, tmp_path, leaves / "photos", [])
    page = (tmp_path / "report.html").read_text()
    assert 'alt="The photo"' in page and 'alt="Its heatmap"' not in page and "No heatmaps are shown" in page


def test_evidence_from_tokens_is_the_whole_networks_and_cached_tokens_are_used(leaves):
    settings = settings_for("dinov2", backbone="small", image_size=28, blocks=1, precision="float32")
    whole = explained(finished(built(settings, 3), settings), settings)
    run = SimpleNamespace(spec=whole.spec, settings=settings, preprocessing=settings.preprocessing)
    head, with_tokens = on_cached_tokens(run, whole.network)
    (photo,) = prepared_photos([leaves / "photos/rust/leaf_00002.jpg"], run.preprocessing)
    batch = {name: array[None] for name, array in with_tokens(photo).arrays.items()}
    np.testing.assert_allclose(Evidence(replace(whole, network=head))(batch, 1), Evidence(whole)(batch, 1), rtol=1e-3)

    cache = feature_cache(cut(whole.network, "tokens")[0], prepared_store(run.preprocessing), "float32")
    cache[file_digest(photo.path)] = {"features": np.full((5, 768), 7, np.float16)}
    assert (with_tokens(photo).arrays["features"] == 7).all()
