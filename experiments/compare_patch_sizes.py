"""PlantXViT with patches of 1, 3, 5, 7 and 9.

    make compare-patch-sizes [DATASET=sugarcane]

Four runs a seed. Patch size 1 has 3,136 tokens and costs more than those four, so it comes last, with one seed.
"""

import pandas as pd

from experiments.published import plantxvit_accuracy
from experiments.study import Study, run_study


def compare(study: Study) -> None:
    def published(row: pd.Series) -> float | None:
        return plantxvit_accuracy(study.source.name, row["patch_size"])

    larger = study.sweep(["plantxvit"], {"patch_size": [3, 5, 7, 9]})
    study.report(larger, published)
    study.report(study.together([study.sweep(["plantxvit"], {"patch_size": [1]}, seeds=1), larger]), published)


if __name__ == "__main__":
    run_study("compare-patch-sizes", "sugarcane", compare)
