"""GCN, GAT and GCN-GAT, with training and held-out accuracy side by side.

    make compare-graph-models [DATASET=sugarcane]

Three runs a seed. ARGS="--recipe paper" gives the paper's comparison, at several minutes a run on 2 cores.
"""

from experiments.study import Study, run_study


def compare(study: Study) -> None:
    study.report(study.sweep(["gcn", "gat", "gcn-gat"]))


if __name__ == "__main__":
    run_study("compare-graph-models", "sugarcane", compare)
