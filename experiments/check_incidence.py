"""Do the intervals of `predict --by` hold the true incidence? Plots are simulated from a run's stored predictions.

    python -m experiments.check_incidence RUN...

A plot has a random mix of a few labels, whose shares are the truth, and is filled with test photos of those labels,
none twice. The error rates come from the held-out photos that are not in the plot. Beside our intervals are Wilson's on
the true labels, and on the model's labels as they stand. About 25 s a run.
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import typer

from experiments.study import RESULTS
from plant_models import Run, cli
from plant_models.evaluation.intervals import wilson_interval
from plant_models.files import write_table
from plant_models.survey.incidence import Answers, HeldOut, incidences
from plant_models.survey.summaries import ANY_DISEASE, Diagnoses, held_out_rows

PLOT_SIZES = (30, 50, 100)
FEWEST_LABELS = 4


def random_mix(stock: pd.Series, size: int, rng: np.random.Generator) -> pd.Series:
    """Shares for some labels, under which a plot takes at most about half of each one's photos."""
    stock = stock.sample(frac=1, random_state=rng)
    stock = stock.iloc[: max(FEWEST_LABELS, (stock.cumsum() < 3 * size).sum() + 1)]
    mix = np.minimum(rng.dirichlet(np.ones(len(stock))), most := stock / (2 * size))
    return mix + (most - mix) * (1 - mix.sum()) / (most - mix).sum()


def simulated(run: Run, plots: int, rng: np.random.Generator) -> Iterator[dict[str, object]]:
    rows, diagnoses = held_out_rows(run), Diagnoses.of(run.task, run)
    known, labels, diseases = diagnoses.held_out(rows), rows["label"].to_numpy(), list(diagnoses.diseases)
    tested = (rows["split"] == "test").to_numpy()
    stock = rows["label"][tested].value_counts()
    for size in np.repeat([size for size in PLOT_SIZES if 2 * size < tested.sum()], plots):
        mix = random_mix(stock, size, rng)
        counts = zip(mix.index, rng.multinomial(size, mix), strict=True)
        drawn = np.concatenate([rng.permutation(np.flatnonzero(tested & (labels == at)))[:n] for at, n in counts])
        others = np.setdiff1d(np.arange(len(rows)), drawn)
        truths = mix.to_numpy() @ diagnoses.shown_by(mix.index)
        held_out = HeldOut(known.named[others], known.unsure[others], known.present[others])
        # A disease that the plot lacks is easy to hold, and would flatter a model that has many.
        there = np.flatnonzero(truths > 0)
        estimates = incidences(Answers(known.named[drawn], known.unsure[drawn]), held_out, there)
        for place, estimate in zip(there, estimates, strict=True):
            intervals = {
                "ours": estimate[1:],
                "true_labels": wilson_interval(known.present[drawn, place].mean(), len(drawn)),
                "uncorrected": wilson_interval(known.named[drawn, place].mean(), len(drawn)),
            }
            pooled = len(diseases) > 8 and diseases[place] != ANY_DISEASE
            row = {"photos": size, "disease": "each disease" if pooled else diseases[place]}
            for name, (low, high) in intervals.items():
                row |= {f"held_{name}": low - 1e-9 <= truths[place] <= high + 1e-9, f"width_{name}": high - low}
            yield row


def check(runs: list[Path], plots: int = 300, seed: int = 0) -> None:
    tables = []
    for run in map(Run.open, runs):
        each = pd.DataFrame(simulated(run, plots, np.random.default_rng(seed)))
        table = pd.concat([each, each.assign(disease="all")]).groupby(["photos", "disease"]).mean().reset_index()
        table.insert(0, "run", run.title)
        tables.append(table.assign(width_ratio=table["width_ours"] / table["width_true_labels"]).round(3))
        print(run.title, tables[-1].drop(columns="run").to_string(index=False), sep="\n")
    write_table(RESULTS / "check-incidence.csv", pd.concat(tables))


if __name__ == "__main__":
    cli.run_command(lambda: typer.run(check))
