"""GCN-GAT with and without the paper's edge augmentation.

    make ablate-edges [DATASET=sugarcane]

Two runs a seed, each about a minute on 2 cores.
"""

from experiments.study import Study, run_study


def compare(study: Study) -> None:
    done = study.sweep(["gcn-gat"], {"augmentation": ["none", "edges"]})
    study.report(done, lambda row: None)


if __name__ == "__main__":
    run_study("ablate-edges", "sugarcane", compare)
