"""GCN-GAT on 20, 50 and 100 superpixels.

    make compare-segments [DATASET=sugarcane]

Three runs a seed, each about a minute on 2 cores.
"""

from experiments.study import Study, run_study


def compare(study: Study) -> None:
    done = study.sweep(["gcn-gat"], {"segments": [20, 50, 100]})
    study.report(done, lambda row: None)


if __name__ == "__main__":
    run_study("compare-segments", "sugarcane", compare)
