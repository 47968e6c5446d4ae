"""PlantXViT with the paper's five optimizers and Muon, each at the best of three learning rates on validation.

    make compare-optimizers [DATASET=sugarcane]

Six runs a seed, and twelve more with the first seed for the other rates. They share one set of frozen features.
With the paper's recipe, or a --learning-rate of your own, no other rate is tried.
"""

import pandas as pd

from experiments.published import plantxvit_accuracy
from experiments.study import Study, run_study
from plant_models import Run
from plant_models.architectures.networks import architecture_of
from plant_models.backend import current_device
from plant_models.settings import OPTIMIZERS
from plant_models.training.recipes import resolve

_MULTIPLES = (1 / 3, 1, 3)  # of the recipe's rate


def compare(study: Study) -> None:
    def published(row: pd.Series) -> float | None:
        return plantxvit_accuracy(study.source.name, row["optimizer"])

    if study.options.get("recipe") == "paper" or {"learning_rate", "config"} & study.options.keys():
        study.report(study.sweep(["plantxvit"], {"optimizer": list(OPTIMIZERS)}), published)
        return
    trials = pd.concat(_try_rates(study, optimizer) for optimizer in OPTIMIZERS).reset_index(drop=True)
    chosen = trials.loc[trials.groupby("optimizer", sort=False)["val_loss"].idxmin()]
    study.keep(trials.assign(chosen=trials.index.isin(chosen.index).astype(int)), "-rates")
    sweeps = [
        study.sweep(["plantxvit"], {"optimizer": [row.optimizer], "learning_rate": [row.learning_rate]})
        for row in chosen.itertuples()
    ]
    study.report(study.together(sweeps), published)


def _try_rates(study: Study, optimizer: str) -> pd.DataFrame:
    usual = resolve(architecture_of("plantxvit"), study.settings | {"optimizer": optimizer}, current_device())
    rates = [float(f"{usual.learning_rate * multiple:.2g}") for multiple in _MULTIPLES]
    done = study.sweep(["plantxvit"], {"optimizer": [optimizer], "learning_rate": rates}, seeds=1)
    # A rate that is too high may end its run with a loss that is no number.
    rows = pd.DataFrame(_validation(done.run(name)) for name in done.results.query("status == 'ok'")["run"])
    return rows.groupby(["optimizer", "learning_rate"], as_index=False).mean()


def _validation(run: Run) -> dict[str, object]:
    scores = run.metrics.loc["val", ["loss", "accuracy"]].astype(float).add_prefix("val_")
    return {"optimizer": run.settings.optimizer, "learning_rate": run.settings.learning_rate, **scores}


if __name__ == "__main__":
    run_study("compare-optimizers", "sugarcane", compare)
