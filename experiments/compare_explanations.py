"""Every explanation method on CBAM-VGG16 and PlantXViT, scored against lesion masks beside four controls.

    make compare-explanations [DATASET=coffee]

A third of the masked test leaves choose each model's default among the fast methods, and the rest give the table.
About half an hour on 2 cores, training included.
"""

import pandas as pd

import plant_models
from data_prep import coffee
from data_prep.catalogue import DEFAULT_FOLDER
from experiments.study import Study, run_study
from plant_models.settings import SAMPLE

MODELS = ("cbam-vgg16", "plantxvit")
# A default must be quick enough to run on a whole folder.
CANDIDATES = "gradcam,gradcam++,attention,lrp"


def compare(study: Study) -> None:
    data, name = study.data or DEFAULT_FOLDER, study.source.name
    masks = coffee.masks(data) if name == "coffee" else data / f"{name}_masks"
    choosing, slow = (10, 3) if name == SAMPLE else (50, 20)
    if name == SAMPLE or not (masks and masks.is_dir()):
        masks = None
    if masks is None and name != SAMPLE:
        raise plant_models.PlantModelsError(
            f"This study needs lesion masks in {data / f'{name}_masks'}, named as their photos."
        )

    tables = []
    for model in MODELS:
        run = plant_models.train(study.source, model, figures=False, **study.settings)
        out = study.folder / model
        choice = plant_models.score_heatmaps(run, out / "choice", CANDIDATES, masks=masks, limit=choosing, slow_limit=0)
        best = next(method for method in choice.index if not method.startswith("control"))
        scores = plant_models.score_heatmaps(run, out, masks=masks, skip=choosing, limit=2 * choosing, slow_limit=slow)
        tables.append(scores.assign(hit_when_choosing=choice["hit"], chosen=(scores.index == best).astype(int)))
        print(f"{run.title}: {best} is chosen.")
        print(tables[-1].select_dtypes("number").to_string(float_format="{:.2f}".format))
    study.keep(pd.concat(tables).reset_index())


if __name__ == "__main__":
    run_study("compare-explanations", "coffee", compare)
