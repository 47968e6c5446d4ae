"""PlantXViT with each of the five optimizers.

    make compare-optimizers [DATASET=apple]

Five runs a seed. They share one set of frozen features.
"""

from experiments.published import plantxvit_accuracy
from experiments.study import Study, run_study
from plant_models.settings import OPTIMIZERS


def compare(study: Study) -> None:
    done = study.sweep(["plantxvit"], {"optimizer": list(OPTIMIZERS)})
    study.report(done, lambda row: plantxvit_accuracy(study.source.name, row["optimizer"]))


if __name__ == "__main__":
    run_study("compare-optimizers", "apple", compare)
