"""VGG16 with and without its CBAM gates.

    make ablate-cbam [DATASET=maize]

Two runs a seed.
"""

from experiments.study import Study, run_study


def compare(study: Study) -> None:
    study.report(study.sweep(["vgg16", "cbam-vgg16"]))


if __name__ == "__main__":
    run_study("ablate-cbam", "maize", compare)
