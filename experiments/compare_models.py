"""The papers' models and ours beside a pretrained EfficientNetV2-B0: accuracy, parameters, GFLOPs, size and latency.

    make compare-models [DATASET=apple]

Five runs a seed.
"""

from dataclasses import replace

import pandas as pd

from experiments.study import Study, run_study
from plant_models import Predictor, Run, load_model
from plant_models.architectures.cost import layer_flops
from plant_models.workflows.stored import own_photos

MODELS = ("plantxvit", "plantxvit-lite", "cbam-vgg16", "gcn-gat", "efficientnetv2-b0")


def costs(run: Run) -> dict[str, float]:
    model = load_model(run)
    root, photos = own_photos(run, ("test",))
    return {
        "parameters": model.count_params(),
        "gflops": sum(layer_flops(model, run.preprocessing).values()) / 1e9,
        "megabytes": run.model_file.stat().st_size / 1e6,
        "milliseconds": Predictor.open(run).milliseconds(root / photos["path"][0]),
    }


def compare(study: Study) -> None:
    done = study.sweep(MODELS)
    first_runs = done.results.query("status == 'ok'").drop_duplicates("model").set_index("model")["run"]
    measured = pd.DataFrame([costs(done.run(first_runs[model])) for model in done.summary["model"]])
    study.report(replace(done, summary=done.summary.join(measured)))


if __name__ == "__main__":
    run_study("compare-models", "apple", compare)
