"""The papers' side-by-side figures: each model's Grad-CAM on the same photos, and each model's t-SNE and UMAP.

    make compare-figures [DATASET=apple]

It uses the first seed's runs of compare-models, and trains them if need be. The figures hold photos, so they stay in
that sweep's folder.
"""

from PIL import Image

import plant_models
from experiments.compare_models import MODELS
from experiments.study import Study, run_study
from plant_models.data.photos import read_photo
from plant_models.reporting import overlays
from plant_models.workflows.report import write_report
from plant_models.workflows.stored import own_photos

_MOST_CLASSES = 8


def compare(study: Study) -> None:
    done = study.sweep(MODELS)
    runs = [done.run(name) for name in done.results.query("status == 'ok'").drop_duplicates("model")["run"]]
    root, tested = own_photos(runs[0], ("test",))
    shown = tested.drop_duplicates("label").head(_MOST_CLASSES)
    paths = [root / path for path in shown["path"]]
    columns = [
        [
            overlays.captioned(overlays.display_size(read_photo(path)), [f"Label: {label}"])
            for path, label in zip(paths, shown["label"], strict=True)
        ]
    ]
    for run in runs:
        out = run.folder / "explanations"
        columns.append(
            [
                overlays.captioned(read_photo(out / file), [run.settings.model])
                for file in plant_models.explain(run, paths, out, "gradcam")["file"]
            ]
        )
        write_report(run, root)
    overlays.save_picture(overlays.grid(list(zip(*columns, strict=True))), done.folder / "heatmaps.png")
    embeddings = [
        [Image.open(file) for run in runs if (file := run.folder / f"figures/{name}.png").exists()]
        for name in ("tsne", "umap")
    ]
    overlays.save_picture(overlays.grid([row for row in embeddings if row]), done.folder / "embeddings.png")
    print(f"Wrote heatmaps.png and embeddings.png in {done.folder}")


if __name__ == "__main__":
    run_study("compare-models", "apple", compare)
