"""An epoch of PlantXViT's default recipe on this device, beside plain Keras `fit` with the paper's settings."""

from collections.abc import Iterator

import keras

import plant_models
from experiments.benchmarks.bench import Bench, Row, seconds
from plant_models.architectures.networks import build_network
from plant_models.backend import start
from plant_models.training.recipes import resolve


def measure(bench: Bench) -> Iterator[Row]:
    # A CPU needs minutes for a whole epoch the plain way, so it is timed on a few batches.
    photos = bench.photos(1024 if start().gpus else 32)
    folder = bench.folder()
    for number, path in enumerate(photos):
        (folder / str(number % 2)).mkdir(exist_ok=True)
        (folder / f"{number % 2}/{number}{path.suffix}").symlink_to(path)
    data = keras.utils.image_dataset_from_directory(folder, image_size=(224, 224), batch_size=16, verbose=False)
    plain = build_network(resolve("plantxvit", {"recipe": "paper"}, start()), 2)
    plain.compile(keras.optimizers.Adam(1e-4), keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    (theirs,) = seconds(lambda: plain.fit(data, shuffle=False, verbose=0), repeats=1)

    run = plant_models.train(bench.source if start().gpus else "sample", out=bench.folder(), epochs=3, figures=False)
    ours = run.table("history")["seconds"][1:].mean() / run.metrics.loc["train", "n"]
    yield Row(
        f"train plantxvit, {run.settings.recipe}", "ms a photo", 1000 * ours, "plain fit", 1000 * theirs / len(photos)
    )
