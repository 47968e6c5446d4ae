"""Training by the default recipe, beside plain Keras `fit` and a timm fine-tune."""

from collections.abc import Iterator

import plant_models
from experiments.benchmarks.bench import LARGE, SMALL, Bench, Row, by_command, command_row, files_in, plainly
from experiments.compare_lite import finetune_timm
from plant_models.data.sources import read_source

_EPOCHS = 3
_TIMM_SECONDS = 20


def measure(bench: Bench) -> Iterator[Row]:
    for model, count in (("plantxvit", SMALL), ("cbam-vgg16", SMALL), ("plantxvit-lite", LARGE), ("gcn-gat", LARGE)):
        plant_models.build_model(model, 2, image_size=32)  # fetches its weights before anything is timed
        folder, out = bench.linked(count), bench.folder()
        size = f"{len(files_in(folder)):,}"
        theirs = plainly("train", model, folder, _EPOCHS, bench.folder())
        ours = by_command("train", folder, "--model", model, "--epochs", _EPOCHS, "--no-figures", "--out", out)
        yield command_row(f"train {model}", f"{size}, {_EPOCHS} epochs", ours, "plain fit", theirs)

        run = plant_models.Run.open(out)
        photos = run.metrics.loc["train", "n"]
        # The first epoch includes tracing.
        epoch = f"an epoch of {model}", size, "ms a photo", 1000 * run.table("history")["seconds"][1:].min() / photos
        if model == "plantxvit":
            yield Row(*epoch, "plain fit", 1000 * theirs.told["seconds_a_photo"])
        if model == "plantxvit-lite" and bench.rivals:
            timm = finetune_timm(bench.rivals, read_source(folder), run, _TIMM_SECONDS, bench.folder() / "timm.npz")
            yield Row(*epoch, "timm MobileNetV3-Large", 1000 * timm["seconds"] / timm["epochs"] / photos)
