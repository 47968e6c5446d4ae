"""Models trained on one source and tested on another: how often they are right, and how often they know it.

    make compare-sources [ARGS="--model dinov2 --pair my-2025=my-2026 --rivals rivals/bin/python"]

Without --pair it takes the six pairs of docs/results.md. Beside `dinov2` it scores a linear probe on the same features
and, with --rivals, a timm MobileNetV3-Large fine-tune that is given --rival-seconds.
"""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pandas as pd
import typer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.preprocessing import StandardScaler

import plant_models
from data_prep.catalogue import DEFAULT_FOLDER, DataFolder
from experiments.compare_lite import RIVAL, finetune_timm
from experiments.source_pairs import Pair, is_for_choosing, standard_pairs
from experiments.study import RESULTS, Rivals, keep_rows
from plant_models import PlantModelsError, Run, cli
from plant_models.cli_options import given, key_values, with_settings
from plant_models.data.dataset import Dataset, prepare_dataset
from plant_models.data.seen import seen_by
from plant_models.data.sources import read_source
from plant_models.evaluation.calibration import Answers, Calibration
from plant_models.evaluation.metrics import split_metrics
from plant_models.files import read_table
from plant_models.runs import folder_suffix, model_slug
from plant_models.workflows.calibrating import scorer
from plant_models.workflows.evaluate import in_model_classes
from plant_models.workflows.stored_split import on_split_of

PROBE = "linear probe on DINOv2"
_COUNTS = ["n", "answered", "answered_right"]


@with_settings
def compare(
    data: DataFolder = None,
    model: Annotated[str, typer.Option(help="Models between commas.")] = "dinov2,plantxvit-lite,plantxvit",
    pair: Annotated[list[str] | None, typer.Option(metavar="FIRST=SECOND", help="Two sources of your own.")] = None,
    only: Annotated[str | None, typer.Option(help="Some of the six pairs, between commas.")] = None,
    further: Annotated[bool, typer.Option(help="Test the six pairs' runs on five more pairs instead.")] = False,
    choosing: Annotated[bool, typer.Option(help="Score the half that is for choosing settings.")] = False,
    rivals: Rivals = None,
    rival_seconds: Annotated[float, typer.Option(help="The fine-tune's training time on each pair.")] = 600,
    **options: Any,
) -> None:
    data, settings = data or DEFAULT_FOLDER, given(options)
    own = [(read_source(first), read_source(second)) for first, second in key_values(pair, "--pair FIRST=SECOND")]
    pairs = [Pair(f"{first.name}-to-{second.name}", first, second) for first, second in own]
    pairs = pairs or list(standard_pairs(data, only, further))
    if not pairs:
        raise PlantModelsError(f"{data} holds none of the six pairs. Name two sources with --pair FIRST=SECOND.")
    folder = _folder(settings)
    part = f"{'-further' if further else ''}{'-choosing' if choosing else ''}"
    file = (folder if own or choosing else RESULTS) / f"{folder.name}{part}.csv"
    for each in pairs:
        for number, name in enumerate(model.split(",")):
            run = trained_on(each, name, **settings)
            second = second_source(each, run, choosing)
            rows = list(_our_rows(each, run, second, data / "elsewhere/foreign"))
            if rivals and number == 0:
                result = folder / each.name / f"timm{part}_seconds-{rival_seconds:g}.npz"
                probabilities = finetune_timm(rivals, each.first, run, rival_seconds, result, second)["probabilities"]
                rows.append({"model": RIVAL} | scores_on(run, second, probabilities))
            keep_rows(file, pd.DataFrame(rows).assign(pair=each.name), ["model", "pair"])
    print(summary(read_table(file)).to_string(float_format="{:.3f}".format, na_rep=""), f"\nWrote {file}")


def summary(table: pd.DataFrame) -> pd.DataFrame:
    """Each model's pairs and their mean. The pairs' errors are taken as independent."""
    rows = []
    for model, own in table.groupby("model", sort=False):
        mean = own["recall"].mean()
        margins = {end: np.linalg.norm(own[f"recall_{end}"] - own["recall"]) / len(own) for end in ("low", "high")}
        whole = {"recall": mean, "recall_low": mean - margins["low"], "recall_high": mean + margins["high"]}
        rows += [*own.to_dict("records"), {"model": model, "pair": "mean", **whole, **own[_COUNTS].sum(min_count=1)}]
    return pd.DataFrame(rows).set_index(["model", "pair"])


def trained_on(pair: Pair, model: str, **settings: Any) -> Run:
    out = _folder(settings) / pair.name.partition("/")[0] / model_slug(model)
    return plant_models.train(pair.first, model, out, figures=False, **settings)


def answers_to(run: Run, photos: Dataset, precision: str = "float32") -> Answers:
    """`precision` is that of any frozen features. Those of a run's own source are mostly cached in its training's."""
    outputs = scorer(run, plant_models.load_model(run))(photos, photos.table["digest"], precision)
    return Calibration.of(run).postprocess(outputs)


def _folder(settings: dict[str, Any]) -> Path:
    return Path("runs") / f"compare-sources{folder_suffix(sorted(settings.items()))}"


def second_source(pair: Pair, run: Run, choosing: bool) -> Dataset:
    dataset = prepare_dataset(in_model_classes(pair.second, run, {}, []), run.preprocessing)
    dataset = dataset.subset(~seen_by(run, dataset))
    return dataset.subset(dataset.table["digest"].map(is_for_choosing) == choosing)


def _our_rows(pair: Pair, run: Run, second: Dataset, foreign: Path) -> Iterator[dict[str, Any]]:
    model = plant_models.load_model(run)
    score, calibration = scorer(run, model), Calibration.of(run)
    outputs = score(second, second.table["digest"], "float32")
    answers, own = calibration.postprocess(outputs), run.metrics.loc["test"]
    row = {"model": run.settings.model} | scores_on(run, second, answers["probabilities"], answers["unsure"])
    row |= {f"own_{name}": own[name] for name in (*_COUNTS, "accuracy")}
    if foreign.is_dir():
        strangers = prepare_dataset(read_source(foreign), run.preprocessing)
        half = strangers.table[
            strangers.table["digest"].map(is_for_choosing) == is_for_choosing(second.table["digest"][0])
        ]
        unsure = pd.Series(calibration.postprocess(score(strangers, half["digest"], "float32"))["unsure"], half.index)
        row |= {f"{kind}_unsure": share for kind, share in unsure.groupby(half["label"]).mean().items()}
    yield row
    if run.settings.model == "dinov2":
        yield {"model": PROBE} | scores_on(run, second, _linear_probe(pair, run, model, second))


def _linear_probe(pair: Pair, run: Run, model: Any, second: Dataset) -> np.ndarray:
    """Logistic regression on the class token and the mean patch, with the penalty that does best on validation."""
    score = scorer(replace(run, spec=replace(run.spec, ood_layers=("first_token", "patches"))), model)
    first = on_split_of(run, prepare_dataset(pair.first, run.preprocessing))
    train, val = (first.table[first.table["split"] == part] for part in ("train", "val"))
    known, held_out = (score(first, part["digest"], run.settings.precision)["features"] for part in (train, val))
    scale = StandardScaler().fit(known).transform
    probes = [
        LogisticRegression(alpha=penalty, class_weight="balanced", max_iter=300).fit(scale(known), train["label"])
        for penalty in (1000, 100, 10, 1)
    ]
    best = min(probes, key=lambda probe: log_loss(val["label"], probe.predict_proba(scale(held_out))))
    return best.predict_proba(scale(score(second, second.table["digest"], "float32")["features"]))


def scores_on(
    run: Run, second: Dataset, probabilities: np.ndarray, unsure: np.ndarray | None = None
) -> dict[str, float]:
    """`recall` is the mean over the second source's classes, with the model free to name any of its own."""
    metrics = split_metrics(run.task, second.table["label"], probabilities, second.table["group"].to_numpy())
    row = {name: metrics[name] for name in ("n", "recall", "recall_low", "recall_high", "accuracy")}
    if unsure is not None:
        right = run.task.correct(second.table["label"], probabilities)[~unsure]
        row |= {"answered": len(right), "answered_right": right.sum()}
    return row


if __name__ == "__main__":
    cli.run_command(lambda: typer.run(compare))
