"""Start-up, `predict` and `evaluate` beside plain Keras, and each network alone."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from experiments.benchmarks.arithmetic import WITH_STOPWATCH, matmul_rate
from experiments.benchmarks.bench import (
    COMMAND,
    LARGE,
    SMALL,
    Bench,
    Cost,
    Row,
    call_row,
    command_row,
    cost_of,
    plainly,
    seconds,
)
from experiments.benchmarks.preprocessing import TWELVE_MEGAPIXELS, described, enlarged
from plant_models.architectures.cost import layer_flops
from plant_models.data.batches import collate
from plant_models.data.stream import prepared_photos
from plant_models.deploy.inference import fastest_network
from plant_models.deploy.keras_runtime import load_model

_BATCH = 32


def measure(bench: Bench) -> Iterator[Row]:
    yield command_row(
        "start-up", "", cost_of(*COMMAND, "--help"), "import keras", cost_of(sys.executable, "-c", "import keras")
    )
    few, many = bench.linked(SMALL // 5, SMALL), bench.linked(LARGE, SMALL)
    large = [enlarged(bench, count, TWELVE_MEGAPIXELS) for count in (20, 200)]
    for folder in (few, many, *large):
        yield from _answer(bench, "predict", "plantxvit-lite", folder)
    for folder in (few, many):
        yield from _answer(bench, "predict", "plantxvit", folder)
        yield from _answer(bench, "evaluate", "plantxvit", folder, out="scores", figures=False, robustness=False)
    for model in ("plantxvit", "plantxvit-lite", "cbam-vgg16", "efficientnetv2-b0"):
        yield _network_alone(bench, model)


def outside_row(what: str, size: str, cost: Cost) -> Row:
    outside = 100 * (1 - cost.told["arithmetic"] / cost.seconds)
    return Row(what, size, f"% of {cost.seconds:.0f} s outside the model", outside, our_megabytes=cost.megabytes)


def _answer(bench: Bench, action: str, model: str, folder: Path, **options: Any) -> Iterator[Row]:
    run, what, size = bench.run(model), f"{action} {model}", described(folder)
    theirs = plainly("predict", action, run.model_file, folder)
    ours = bench.by_command(action, run.folder, folder, launcher=WITH_STOPWATCH, **options)
    yield command_row(what, size, ours, "plain Keras", theirs)
    yield call_row(what, size, bench.by_call(action, run.folder, folder, **options), "plain Keras", theirs)
    if model == "plantxvit" and len(list(folder.glob("*/*"))) > SMALL:
        yield outside_row(what, size, ours)


def _network_alone(bench: Bench, model: str) -> Row:
    run = bench.run(model)
    network, keras_model = fastest_network(run), load_model(run)
    batch = collate([photo.arrays for photo in prepared_photos(bench.photos(_BATCH), run.preprocessing)])
    ours, theirs = seconds(lambda: network(batch), lambda: keras_model.predict_on_batch(batch["image"]))
    share = _BATCH * sum(layer_flops(keras_model, run.preprocessing).values()) / ours / matmul_rate()
    times = (1000 * ours / _BATCH, "predict_on_batch", 1000 * theirs / _BATCH)
    return Row(f"the network of {model}", f"{_BATCH}, prepared", "ms a photo", *times, matmul_share=share)
