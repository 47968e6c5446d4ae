"""Scoring a model on prepared photos, and the tables that hold the result. `train` and `evaluate` share it."""

from pathlib import Path

import numpy as np
import pandas as pd

from plant_models.console import progress
from plant_models.data.batches import in_order
from plant_models.data.dataset import Dataset
from plant_models.data.splits import SHARES
from plant_models.deploy.runtime import Runtime
from plant_models.evaluation.calibration import Calibration, Outputs
from plant_models.evaluation.metrics import class_metrics, split_metrics
from plant_models.evaluation.reliability import reliability_metrics
from plant_models.files import write_arrays, write_table
from plant_models.runs import Run

MAX_EMBEDDED = 2000


def write_scores(run: Run, network: Runtime, dataset: Dataset, folder: Path) -> None:
    """Writes the tables, and `metrics.csv` last. Scoring into the run's own folder fits its calibration first."""
    table = dataset.table
    labels, splits = run.task.encode(table["label"]), table["split"].to_numpy()
    groups = table["group"].to_numpy()
    embedded = np.sort(np.random.default_rng(0).permutation(np.flatnonzero(splits == "test"))[:MAX_EMBEDDED])
    outputs = _infer(run, network, dataset, embedded)
    write_arrays(folder / "embedding.npz", {"features": outputs["embedding"], "labels": labels[embedded]})
    if folder == run.folder:
        write_arrays(folder / "calibration.npz", Calibration.fit(run.task, outputs, labels, splits).arrays())
    calibration = Calibration.of(run)
    answers = calibration.postprocess(outputs)
    probabilities, unsure = answers["probabilities"], answers["unsure"]

    predictions = table[["path", "split", "label"]].assign(predicted=run.task.decode(probabilities))
    columns = pd.DataFrame(probabilities, columns=run.task.probability_columns)
    write_table(folder / "predictions.csv", pd.concat([predictions, columns], axis=1))
    confidence = table[["path", "split"]].assign(
        confidence=probabilities.max(axis=1), distance=answers["distance"], status=np.where(unsure, "unsure", "ok")
    )
    write_table(folder / "confidence.csv", confidence)

    about = {"model": run.settings.model, "data": dataset.source.name, "recipe": run.settings.recipe}
    temperature = calibration.temperature
    per_class, reliability, overall = {}, [], []
    for split in SHARES:
        if (rows := splits == split).any():
            scored = labels[rows], probabilities[rows]
            per_class[split] = class_metrics(*scored, run.classes, groups[rows])
            reliability.append({"split": split} | reliability_metrics(*scored, unsure[rows], temperature, groups[rows]))
            overall.append({"split": split} | split_metrics(*scored, groups[rows]))
    write_table(folder / "per_class.csv", pd.concat(per_class, names=["split"]).reset_index("split").assign(**about))
    write_table(folder / "calibration.csv", pd.DataFrame(reliability).assign(**about))
    write_table(folder / "metrics.csv", pd.DataFrame(overall).assign(**about))


def _infer(run: Run, network: Runtime, dataset: Dataset, embedded: np.ndarray) -> Outputs:
    """Every photo's logits and features, and the embedding of the rows in `embedded`."""
    keep = np.isin(np.arange(len(dataset.table)), embedded)
    batches, done = [], 0
    with progress("Scoring", len(keep)) as advance:
        for batch in in_order(dataset.store, dataset.table["digest"], run.settings.inference_size):
            outputs = network(batch)
            count = len(outputs["logits"])
            batches.append((outputs["logits"], outputs["features"], outputs["embedding"][keep[done : done + count]]))
            done += count
            advance(count)
    logits, features, embedding = (np.concatenate(arrays) for arrays in zip(*batches, strict=True))
    return {"logits": logits, "features": features, "embedding": embedding}
