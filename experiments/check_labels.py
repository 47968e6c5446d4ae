"""How many labels that were changed at random `audit --labels` finds, beside cleanlab on the same probabilities.

make check-labels [DATASET=coffee] [ARGS="--rivals rivals/bin/python"]
"""

import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import typer

from data_prep.catalogue import DataFolder, source_named
from experiments.study import RESULTS, Rivals, keep_rows
from plant_models import cli
from plant_models.data.dataset import prepare_dataset
from plant_models.data.preprocessing import STANDARD_SIZE
from plant_models.inputs import Preprocessing
from plant_models.workflows.suspect_labels import most_suspect, out_of_fold_probabilities, pooled_features

CHANGED, LOOKED_AT = 0.05, 0.075


def check(dataset: str = "coffee", data: DataFolder = None, draws: int = 5, rivals: Rivals = None) -> None:
    photos = prepare_dataset(source_named(dataset, data), Preprocessing(STANDARD_SIZE))
    features, classes, count = pooled_features(photos), pd.Index(photos.classes), len(photos.table)
    rows = []
    for draw in range(draws):
        rng, labels = np.random.default_rng(draw), classes.get_indexer(photos.table["label"])
        changed = rng.choice(count, round(CHANGED * count), replace=False)
        labels[changed] = (labels[changed] + rng.integers(1, len(classes), len(changed))) % len(classes)
        table = photos.table.assign(label=classes[labels])
        probabilities = out_of_fold_probabilities(table, features)[classes]
        orders = {"audit --labels": pd.Index(table["path"]).get_indexer(most_suspect(table, probabilities)["path"])}
        orders |= _cleanlab(rivals, labels, probabilities.to_numpy()) if rivals else {}
        for method, order in orders.items():
            found = np.isin(changed, order[: round(LOOKED_AT * count)]).mean()
            rows.append({"data": dataset, "method": method, "draw": draw, "found": found})
    table = keep_rows(RESULTS / "check-labels.csv", pd.DataFrame(rows), ["data", "method", "draw"])
    print(table.groupby(["data", "method"])["found"].agg(["mean", "min"]).to_string(float_format="{:.1%}".format))


def _cleanlab(python: Path, labels: np.ndarray, probabilities: np.ndarray) -> dict[str, np.ndarray]:
    with TemporaryDirectory() as scratch:
        np.savez(file := Path(scratch, "arrays.npz"), labels=labels, probabilities=probabilities)
        subprocess.run([python, "-m", "experiments.rivals.cleanlab_ranks", file], check=True)
        with np.load(file) as orders:
            return dict(orders)


if __name__ == "__main__":
    cli.run_command(lambda: typer.run(check))
