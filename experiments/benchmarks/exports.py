"""PlantXViT-Lite in LiteRT, one photo at a time, beside PlantXViT in LiteRT and MobileNetV3-Large in PyTorch."""

import subprocess
from collections.abc import Iterator

import plant_models
from experiments.benchmarks.bench import COMMAND, Bench, Row, seconds


def measure(bench: Bench) -> Iterator[Row]:
    lite, large = (
        plant_models.train("sample", model, bench.folder(), epochs=epochs, figures=False)
        for model, epochs in (("plantxvit-lite", 6), ("plantxvit", 1))
    )
    plain, quantised = (plant_models.export(lite, "litert", quantise=quantise) for quantise in (False, True))
    rival = plant_models.export(large, "litert")
    (photo,) = bench.photos(1)
    times = [plant_models.Predictor.open(made.path).milliseconds(photo) for made in (plain, quantised, rival)]
    eager = None
    if bench.rivals:
        eager = 1000 * float(subprocess.check_output([bench.rivals, "-m", "experiments.rivals.timm_latency"]))
    for name, ours in zip(("float", "quantised"), times, strict=False):
        what = f"plantxvit-lite in LiteRT, {name}"
        yield Row(what, "ms a photo", ours, "plantxvit in LiteRT", times[-1])
        yield Row(what, "ms a photo", ours, "MobileNetV3-Large in eager PyTorch", eager)
    (cold,) = seconds(lambda: subprocess.check_output([*COMMAND, "predict", quantised.path, photo]), repeats=5)
    yield Row("predict one photo from LiteRT, whole command", "s", cold)
