"""Scoring a model on prepared photos, and the tables that hold the result. `train` and `evaluate` share it."""

from collections import ChainMap
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from plant_models.console import progress
from plant_models.data.batches import in_order
from plant_models.data.cache import ArrayCache
from plant_models.data.dataset import Dataset
from plant_models.data.splits import SHARES
from plant_models.deploy.runtime import Runtime
from plant_models.evaluation.calibration import Calibration
from plant_models.evaluation.metrics import class_metrics, split_metrics
from plant_models.evaluation.reliability import reliability_metrics
from plant_models.files import write_arrays, write_table
from plant_models.reasons import REASONS
from plant_models.runs import Run

MAX_EMBEDDED = 2000


def infer(run: Run, network: Runtime, stores: Sequence[ArrayCache], digests: Sequence[str]) -> dict[str, np.ndarray]:
    """The `Outputs` for photos in the cache, without evidence maps. Each of `stores` adds its arrays to the batch."""
    batches = []
    with progress("Scoring", len(digests)) as advance:
        for parts in zip(*(in_order(store, digests, run.settings.inference_size) for store in stores), strict=True):
            outputs = network(dict(ChainMap(*parts)))
            batches.append({name: array for name, array in outputs.items() if name != "evidence"})
            advance(len(outputs["logits"]))
    return {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}


def write_scores(run: Run, outputs: dict[str, np.ndarray], dataset: Dataset, folder: Path) -> None:
    """Writes the tables, and `metrics.csv` last. `outputs` has a row for each photo."""
    table = dataset.table
    task, labels, splits, groups = run.task, *(table[name].to_numpy() for name in ("label", "split", "group"))
    embedded = np.sort(np.random.default_rng(0).permutation(np.flatnonzero(splits == "test"))[:MAX_EMBEDDED])
    # A photo with several classes is drawn as the first.
    colours = task.presence(labels[embedded]).argmax(axis=1)
    write_arrays(folder / "embedding.npz", {"features": outputs["embedding"][embedded], "labels": colours})
    calibration = Calibration.of(run)
    answers = calibration.postprocess(outputs)
    probabilities, unsure = answers["probabilities"], answers["unsure"]

    predictions = table[["path", "split", "label"]].assign(predicted=run.task.decode(probabilities))
    columns = pd.DataFrame(probabilities, columns=run.task.probability_columns)
    write_table(folder / "predictions.csv", pd.concat([predictions, columns], axis=1))
    confidence = table[["path", "split"]].assign(
        confidence=task.confidence(probabilities),
        distance=answers["distance"],
        status=np.where(unsure, "unsure", "ok"),
        reason=np.array(REASONS)[answers["reason"]],
    )
    write_table(folder / "confidence.csv", confidence)

    about = {"model": run.settings.model, "data": dataset.source.name, "recipe": run.settings.recipe}
    temperature = calibration.temperature
    per_class, reliability, overall = {}, [], []
    for split in SHARES:
        if (rows := splits == split).any():
            scored = task, labels[rows], probabilities[rows], groups[rows]
            per_class[split] = class_metrics(*scored)
            judged = task, labels[rows], outputs["logits"][rows], unsure[rows], temperature, groups[rows]
            reliability.append({"split": split} | reliability_metrics(*judged))
            overall.append({"split": split} | split_metrics(*scored))
            right = task.correct(labels, probabilities)[rows & ~unsure]
            overall[-1] |= {"answered": len(right), "answered_right": right.sum()}
    write_table(folder / "per_class.csv", pd.concat(per_class, names=["split"]).reset_index("split").assign(**about))
    write_table(folder / "calibration.csv", pd.DataFrame(reliability).assign(**about))
    write_table(folder / "metrics.csv", pd.DataFrame(overall).assign(**about))
