"""Learning from a few photos, and carrying a model over to a second source.

    make check-seasons ARGS="few --draws 5 --rivals rivals/bin/python"
    make check-seasons ARGS="labelled --only potato,maize"      or `unlabelled`, or `taught`
    make check-seasons ARGS="review"

A model adapts on the choosing half of a second source, and is scored on the half that `compare-sources` reports.
"""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pandas as pd
import typer

import plant_models
from data_prep.catalogue import DEFAULT_FOLDER, DataFolder, source_named
from experiments.compare_lite import RIVAL, finetune_timm
from experiments.compare_sources import answers_to, scores_on, second_source, trained_on
from experiments.source_pairs import standard_pairs
from experiments.study import RESULTS, Rivals, keep_rows
from plant_models import Run, cli
from plant_models.data.dataset import Dataset, prepare_dataset
from plant_models.data.preprocessing import STANDARD_SIZE
from plant_models.data.seen import seen_by
from plant_models.data.sources import Source
from plant_models.inputs import Preprocessing
from plant_models.reasons import REASONS
from plant_models.workflows.review import in_review_order

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)

Draws = Annotated[int, typer.Option(help="How often to draw the photos anew.")]
Only = Annotated[str | None, typer.Option(help="Some of the six pairs, between commas.")]
FOLDER = Path("runs/check-seasons")
_TESTED_A_CLASS = 100
_RIVAL_SECONDS = 60


@app.command()
def few(data: DataFolder = None, only: str = "coffee,sugarcane,apple", draws: Draws = 5, rivals: Rivals = None) -> None:
    """15 photos a class, tested on up to 100 others a class."""
    for name in only.split(","):
        whole = _prepared(source_named(name, data), leaving_out="multiple_diseases")
        for draw in range(draws):
            source = _source(whole, _drawn(whole, 15, draw))
            run = plant_models.train(source, "dinov2", FOLDER / f"few-{name}-{draw}", figures=False)
            own = {"out_of_fold_recall": run.metrics.loc["test", "recall"]}
            tested = _others(whole, run)
            rows = [{"model": "dinov2"} | _answered(run, tested, run.settings.precision) | own]
            if rivals:
                result = run.folder.with_suffix(".timm.npz")
                theirs = finetune_timm(rivals, source, run, _RIVAL_SECONDS, result, tested)
                rows.append({"model": RIVAL} | scores_on(run, tested, theirs["probabilities"]))
            _keep("few", pd.DataFrame(rows).assign(data=name, draw=draw))


@app.command()
def labelled(data: DataFolder = None, only: Only = None, draws: Draws = 5) -> None:
    """`--from`, with 10 labelled photos a class of the second source."""
    for pair in standard_pairs(data or DEFAULT_FOLDER, only):
        first = trained_on(pair, "dinov2")
        choosing = second_source(pair, first, choosing=True)
        for draw in range(draws):
            sources = [pair.first, _source(choosing, _drawn(choosing, 10, draw))]
            run = plant_models.train(
                sources, out=FOLDER / f"labelled-{pair.name}-{draw}", start_from=first, figures=False
            )
            own = {"first_before": first.metrics.loc["test", "accuracy"], "first_after": _first_accuracy(run)}
            row = {"model": "dinov2", "data": pair.name, "draw": draw} | own
            _keep("labelled", pd.DataFrame([row | _answered(run, second_source(pair, run, choosing=False))]))


@app.command()
def unlabelled(data: DataFolder = None, only: Only = None) -> None:
    """`--unlabelled`, with photos of the second source."""
    _adapt("unlabelled", data, only, "dinov2")


@app.command()
def taught(data: DataFolder = None, only: Only = None) -> None:
    """Lite with `--teacher`, and unlabelled photos of the second source."""
    _adapt("taught", data, only, "plantxvit-lite")


@app.command()
def review(data: DataFolder = None, dataset: str = "coffee", draws: Draws = 5) -> None:
    """From 5 photos a class, labelling 30 more in `--review`'s order or at random."""
    whole = _prepared(source_named(dataset, data))
    is_tested = whole.table["group"].map(lambda group: int(group, 16) % 3 == 0)
    pool, tested = whole.subset(~is_tested), whole.subset(is_tested)
    for draw in range(draws):
        start = _drawn(pool, 5, draw)
        first = plant_models.train(_source(pool, start), "dinov2", FOLDER / f"review-{dataset}-{draw}", figures=False)
        rest = pool.subset(~pool.table["group"].isin(start["group"]))
        answers = answers_to(first, rest, first.settings.precision)
        labels, reasons = first.task.decode(answers["probabilities"]), np.array(REASONS)[answers["reason"]]
        guesses = pd.DataFrame({"label": labels, "reason": reasons})
        orders = {"review": in_review_order(guesses), "random": guesses.sample(frac=1, random_state=draw)}
        for name, order in orders.items():
            source = _source(pool, pd.concat([start, rest.table.loc[order.index[:30]]]))
            run = plant_models.train(source, "dinov2", f"{first.folder}-{name}", figures=False)
            row = {"model": name, "data": dataset, "draw": draw} | _answered(run, tested, run.settings.precision)
            _keep("review", pd.DataFrame([row]))


def _adapt(name: str, data: Path | None, only: str | None, model: str) -> None:
    for pair in standard_pairs(data or DEFAULT_FOLDER, only):
        first = trained_on(pair, "dinov2")
        choosing = second_source(pair, first, choosing=True)
        photos = [choosing.source.root / path for path in choosing.table["path"]]
        learning: dict[str, Any] = {"start_from" if model == "dinov2" else "teacher": first, "unlabelled": photos}
        run = plant_models.train(pair.first, model, FOLDER / f"{name}-{pair.name}", figures=False, **learning)
        tested = second_source(pair, run, choosing=False)
        before = {"dinov2_recall": _answered(first, tested)["recall"], "own": run.metrics.loc["test", "accuracy"]}
        _keep(name, pd.DataFrame([{"model": model, "data": pair.name, "draw": 0} | _answered(run, tested) | before]))


def _prepared(source: Source, leaving_out: str = "") -> Dataset:
    dataset = prepare_dataset(source, Preprocessing(STANDARD_SIZE))
    return dataset.subset(dataset.table["label"] != leaving_out)


def _drawn(dataset: Dataset, each: int, seed: int) -> pd.DataFrame:
    shuffled = dataset.table.sort_values("digest").sample(frac=1, random_state=seed)
    return shuffled.drop_duplicates("group").groupby("label").head(each)


def _source(dataset: Dataset, rows: pd.DataFrame) -> Source:
    table = rows[["path", "label"]].assign(group="", split="").sort_values("path", ignore_index=True)
    return replace(dataset.source, table=table)


def _others(whole: Dataset, run: Run) -> Dataset:
    unseen = whole.table[~seen_by(run, whole)].sort_values("digest").drop_duplicates("group")
    return whole.subset(whole.table.index.isin(unseen.groupby("label").head(_TESTED_A_CLASS).index))


def _answered(run: Run, tested: Dataset, precision: str = "float32") -> dict[str, float]:
    answers = answers_to(run, tested, precision)
    return scores_on(run, tested, answers["probabilities"], answers["unsure"])


def _first_accuracy(run: Run) -> float:
    return run.table("sources")["accuracy"].iloc[0]


def _keep(name: str, rows: pd.DataFrame) -> None:
    table = keep_rows(RESULTS / f"check-seasons-{name}.csv", rows, ["model", "data", "draw"])
    print(table.drop(columns="draw").groupby(["model", "data"]).mean().to_string(float_format="{:.3f}".format))


if __name__ == "__main__":
    cli.run_command(app)
