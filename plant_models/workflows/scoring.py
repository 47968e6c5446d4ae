"""Scoring a model on prepared photos, and the tables that hold the result. `train` and `evaluate` share it."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from plant_models.architectures.registry import EMBEDDING_LAYER
from plant_models.backend import compiled
from plant_models.console import progress
from plant_models.data.batches import in_order
from plant_models.data.dataset import Dataset
from plant_models.data.splits import SHARES
from plant_models.evaluation.metrics import class_metrics, softmax, split_metrics
from plant_models.files import atomic, write_table
from plant_models.runs import Run, probability_columns

MAX_EMBEDDED = 2000


def write_scores(run: Run, model: Any, dataset: Dataset, folder: Path) -> None:
    """Writes `predictions.csv`, `per_class.csv`, `embedding.npz` and, last, `metrics.csv`."""
    table = dataset.table
    tested = np.flatnonzero(table["split"] == "test")
    embedded = np.sort(np.random.default_rng(0).permutation(tested)[:MAX_EMBEDDED])
    probabilities, features = _infer(run, model, dataset, embedded)
    labels = pd.Categorical(table["label"], run.classes).codes.astype(int)

    predictions = table[["path", "split", "label"]].assign(
        predicted=np.array(run.classes)[probabilities.argmax(axis=1)]
    )
    columns = pd.DataFrame(probabilities, columns=probability_columns(run.classes))
    write_table(folder / "predictions.csv", pd.concat([predictions, columns], axis=1))
    with atomic(folder / "embedding.npz") as partial:
        np.savez(partial, features=features, labels=labels[embedded])

    about = {"model": run.settings.model, "data": dataset.source.name, "recipe": run.settings.recipe}
    parts = {part: rows for part in SHARES if (rows := (table["split"] == part).to_numpy()).any()}
    per_class = {part: class_metrics(labels[rows], probabilities[rows], run.classes) for part, rows in parts.items()}
    write_table(folder / "per_class.csv", pd.concat(per_class, names=["split"]).reset_index("split").assign(**about))
    overall = [
        {"split": part, **split_metrics(labels[rows], probabilities[rows]), **about} for part, rows in parts.items()
    ]
    write_table(folder / "metrics.csv", pd.DataFrame(overall))


def _infer(run: Run, model: Any, dataset: Dataset, embedded: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Every photo's probabilities, and the pooled features of the rows in `embedded`."""
    import keras

    from plant_models.architectures.networks import inputs_for

    both = compiled(keras.Model(model.input, [model.output, model.get_layer(EMBEDDING_LAYER).output]))
    keep = np.isin(np.arange(len(dataset.table)), embedded)
    logits, features, done = [], [], 0
    with progress("Scoring", len(keep)) as advance:
        for batch in in_order(dataset.store, dataset.table["digest"], run.settings.inference_size):
            scores, pooled = both(inputs_for(model, batch))
            logits.append(scores)
            features.append(pooled[keep[done : done + len(scores)]])
            done += len(scores)
            advance(len(scores))
    return softmax(np.concatenate(logits)), np.concatenate(features)
