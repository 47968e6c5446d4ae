"""Scoring a model on prepared photos, and the tables that hold the result. `train` and `evaluate` share it."""

from collections import ChainMap
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from plant_models.console import progress
from plant_models.data.batches import in_order
from plant_models.data.cache import ArrayCache
from plant_models.data.splits import SHARES
from plant_models.deploy.runtime import Runtime, batch_size_for
from plant_models.evaluation.calibration import Calibration
from plant_models.evaluation.metrics import class_metrics, split_metrics
from plant_models.evaluation.reliability import reliability_metrics
from plant_models.files import write_arrays, write_table
from plant_models.reasons import REASONS
from plant_models.runs import Run
from plant_models.tasks import Task

MAX_EMBEDDED = 2000


def infer(run: Run, network: Runtime, stores: Sequence[ArrayCache], digests: Sequence[str]) -> dict[str, np.ndarray]:
    """The `Outputs` for photos in the cache, without evidence maps. Each of `stores` adds its arrays to the batch."""
    batches, size = [], batch_size_for(network, run.preprocessing)
    with progress("Scoring", len(digests)) as advance:
        for parts in zip(*(in_order(store, digests, size) for store in stores), strict=True):
            outputs = network(dict(ChainMap(*parts)))
            batches.append({name: array for name, array in outputs.items() if name != "evidence"})
            advance(len(outputs["logits"]))
    return {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}


@dataclass(frozen=True)
class Judged:
    """Rows of a data set's table, and for each its logits, its embedding and its `Answers`."""

    photos: pd.DataFrame
    arrays: dict[str, np.ndarray]

    @classmethod
    def of(cls, photos: pd.DataFrame, outputs: dict[str, np.ndarray], calibration: Calibration) -> Judged:
        answers: Any = calibration.postprocess(outputs)
        return cls(photos, {name: outputs[name] for name in ("logits", "embedding")} | answers)

    @classmethod
    def joined(cls, parts: Sequence[Judged]) -> Judged:
        """In the order of the data set's table."""
        arrays = {name: np.concatenate([part.arrays[name] for part in parts]) for name in parts[0].arrays}
        whole = cls(pd.concat(part.photos for part in parts), arrays)
        return whole[np.argsort(whole.photos.index.to_numpy(), kind="stable")]

    def __getitem__(self, rows: np.ndarray) -> Judged:
        return Judged(self.photos.iloc[rows], {name: array[rows] for name, array in self.arrays.items()})

    def where(self, column: str, value: str) -> Judged:
        return self[np.flatnonzero(self.photos[column] == value)]


def write_scores(run: Run, judged: Judged, data_name: str, folder: Path) -> None:
    """Writes the tables, and `metrics.csv` last."""
    task, temperature = run.task, Calibration.of(run).temperature
    tested = judged.where("split", "test")
    embedded = tested[np.sort(np.random.default_rng(0).permutation(len(tested.photos))[:MAX_EMBEDDED])]
    # A photo with several classes is drawn as the first.
    colours = task.presence(embedded.photos["label"]).argmax(axis=1)
    write_arrays(folder / "embedding.npz", {"features": embedded.arrays["embedding"], "labels": colours})
    # A photo that was tested in its fold is listed with that answer alone.
    _write_answers(task, judged[np.flatnonzero(~judged.photos.index.duplicated(keep="last"))], folder)

    about = {"model": run.settings.model, "data": data_name, "recipe": run.settings.recipe}
    per_class, reliability, overall = {}, [], []
    for split in SHARES:
        if len((part := judged.where("split", split)).photos):
            labels, groups, arrays = part.photos["label"], part.photos["group"].to_numpy(), part.arrays
            per_class[split] = class_metrics(task, labels, arrays["probabilities"], groups)
            scores = reliability_metrics(task, labels, arrays["logits"], arrays["unsure"], temperature, groups)
            reliability.append({"split": split} | scores)
            overall.append({"split": split} | _overall(task, part))
    write_table(folder / "per_class.csv", pd.concat(per_class, names=["split"]).reset_index("split").assign(**about))
    write_table(folder / "calibration.csv", pd.DataFrame(reliability).assign(**about))
    if judged.photos["source"].nunique() > 1:
        sources = tested.photos["source"].unique()
        rows = [{"source": name, "split": "test"} | _overall(task, tested.where("source", name)) for name in sources]
        write_table(folder / "sources.csv", pd.DataFrame(rows).assign(**about))
    write_table(folder / "metrics.csv", pd.DataFrame(overall).assign(**about))


def _write_answers(task: Task, judged: Judged, folder: Path) -> None:
    photos, answers = judged.photos.reset_index(drop=True), judged.arrays
    probabilities = answers["probabilities"]
    predictions = photos[["path", "split", "label"]].assign(predicted=task.decode(probabilities))
    columns = pd.DataFrame(probabilities, columns=task.probability_columns)
    write_table(folder / "predictions.csv", pd.concat([predictions, columns], axis=1))
    confidence = photos[["path", "split"]].assign(
        confidence=task.confidence(probabilities),
        distance=answers["distance"],
        status=np.where(answers["unsure"], "unsure", "ok"),
        reason=np.array(REASONS)[answers["reason"]],
    )
    write_table(folder / "confidence.csv", confidence)


def _overall(task: Task, judged: Judged) -> dict[str, Any]:
    photos, probabilities = judged.photos, judged.arrays["probabilities"]
    row: dict[str, Any] = split_metrics(task, photos["label"], probabilities, photos["group"].to_numpy())
    right = task.correct(photos["label"], probabilities)[~judged.arrays["unsure"]]
    out_of_fold = ((photos["fold"] > 0) & (photos["split"] == "test")).sum()
    return row | {"answered": len(right), "answered_right": right.sum(), "out_of_fold": out_of_fold}
