"""PlantXViT with patches of 1, 3, 5, 7 and 9.

    make compare-patch-sizes [DATASET=apple]

Five runs a seed. Patch size 1 has 3,136 tokens at 224 pixels, and costs more than the other four together.
"""

from experiments.published import plantxvit_accuracy
from experiments.study import Study, run_study


def compare(study: Study) -> None:
    done = study.sweep(["plantxvit"], {"patch_size": [1, 3, 5, 7, 9]})
    study.report(done, lambda row: plantxvit_accuracy(study.source.name, row["patch_size"]))


if __name__ == "__main__":
    run_study("compare-patch-sizes", "apple", compare)
