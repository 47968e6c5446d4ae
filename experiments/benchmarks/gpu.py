"""The `full` recipe's throughput beside plain Keras `fit` and compiled PyTorch, and how busy it keeps the GPU.

Without a GPU it runs on a few photos, which only shows that it works.
"""

import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from threading import Event, Thread
from unittest.mock import patch

import numpy as np

import plant_models
from experiments.baselines.train import compiled_network, plain_settings
from experiments.benchmarks.bench import Bench, Row, cost_of, seconds
from experiments.benchmarks.training import epoch_row
from plant_models import PlantModelsError, Run
from plant_models.architectures.networks import build_network
from plant_models.backend import start
from plant_models.data.batches import collate
from plant_models.data.stream import prepared_photos
from plant_models.training import loop

_BUSY = ["nvidia-smi", "--query-gpu=utilization.gpu", "--format=csv,noheader,nounits"]


def measure(bench: Bench) -> Iterator[Row]:
    count, epochs = (2000, 6) if start().gpus else (20, 2)
    for model in ("plantxvit", "cbam-vgg16"):
        with _busy_after_first_epoch() as busy:
            run = plant_models.train(
                bench.linked(count), model, bench.folder(), figures=False, recipe="full", epochs=epochs
            )
        photos = int(run.metrics.loc["train", "n"])
        row = epoch_row(f"an epoch of {model}, full", f"{photos:,}", run, run.table("history")["seconds"][1:].median())
        yield replace(row, against="plain fit", theirs=1000 * _plain_fit(bench, model, photos))
        if bench.rivals:
            yield replace(row, against="PyTorch, compiled", theirs=1000 * _pytorch(bench, run, photos))
        if busy:
            yield Row(row.what, row.size, "% of the time that the GPU is idle", 100 - float(np.mean(busy)))


def _plain_fit(bench: Bench, model: str, count: int) -> float:
    """On photos that are already decoded, which favours it and needs no TensorFlow."""
    settings = plain_settings(model)
    images = collate([photo.arrays for photo in prepared_photos(bench.photos(count), settings.preprocessing)])["image"]
    network, labels = compiled_network(settings, 2), np.arange(len(images)) % 2
    return seconds(lambda: network.fit(images, labels, settings.batch_size, verbose=0), repeats=1)[0] / len(images)


def _pytorch(bench: Bench, run: Run, photos: int) -> float:
    batch, classes = run.settings.batch_size, len(run.classes)
    arguments = run.settings.model, batch, -(-photos // batch), classes
    told = cost_of(bench.rivals, "-m", "experiments.rivals.torch_training", *arguments).told
    ours = sum(np.prod(weight.shape) for weight in build_network(run.settings, classes).trainable_weights)
    if told["parameters"] != ours:
        raise PlantModelsError(f"The PyTorch {run.settings.model} has {told['parameters']} parameters, not {ours}.")
    return told["seconds_a_photo"]


@contextmanager
def _busy_after_first_epoch() -> Iterator[list[float]]:
    """Collects the first GPU's utilisation from the end of the first epoch, which compiles, to the end of the last."""
    readings: list[tuple[float, float]] = []
    ends: list[float] = []
    busy: list[float] = []
    done = Event()

    def watch() -> None:
        while start().gpus and not done.wait(0.1):
            readings.append((time.perf_counter(), float(subprocess.check_output(_BUSY).split()[0])))

    Thread(target=watch, daemon=True).start()
    with patch.object(loop, "_announce", lambda *_: ends.append(time.perf_counter())):
        yield busy
    done.set()
    busy += [percent for moment, percent in readings if ends[0] < moment < ends[-1]]
