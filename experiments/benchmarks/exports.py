"""`export` beside Keras's own, and Lite in LiteRT beside PlantXViT in LiteRT and MobileNetV3-Large in PyTorch."""

import subprocess
from collections.abc import Iterator

import plant_models
from experiments.benchmarks.bench import Bench, Row, plainly
from plant_models.deploy.formats import FORMATS


def measure(bench: Bench) -> Iterator[Row]:
    lite = bench.run("plantxvit-lite")
    for model, format in (*(("plantxvit-lite", format) for format in FORMATS), ("cbam-vgg16", "savedmodel")):
        run, name = bench.run(model), FORMATS[format].default_name
        theirs = plainly("export", run.model_file, format, bench.folder() / name)
        about = f"export {format}, checked", model, "model.export, unchecked"
        yield from bench.both_ways(*about, theirs, "export", run.folder, format=format, out=name)

    ours, large = (plant_models.export(run, "litert").milliseconds for run in (lite, bench.run("plantxvit")))
    eager = None
    if bench.rivals:
        eager = 1000 * float(subprocess.check_output([bench.rivals, "-m", "experiments.rivals.timm_latency"]))
    for against, taken in (("plantxvit in LiteRT", large), ("MobileNetV3-Large in eager PyTorch", eager)):
        yield Row("plantxvit-lite in LiteRT", "1, prepared", "ms a photo", ours, against, taken)
