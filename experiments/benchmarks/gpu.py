"""The `full` recipe's throughput beside plain Keras `fit` and compiled PyTorch, and how busy it keeps the GPU."""

import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from threading import Event, Thread
from typing import Any

import numpy as np
from PIL import Image

import plant_models
from experiments.baselines.train import PAPER, compiled_network
from experiments.benchmarks.bench import Bench, Row, files_in
from plant_models.backend import current_device, keras

_BUSY = ["nvidia-smi", "--query-gpu=utilization.gpu", "--format=csv,noheader,nounits"]


class _Watcher(keras.callbacks.Callback):
    """Reads the first GPU's utilisation from the end of the first epoch, which compiles."""

    def __init__(self) -> None:
        super().__init__()
        self.busy: list[float] = []
        self.done = Event()

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        if epoch == 0 and current_device().gpus:
            Thread(target=self._watch, daemon=True).start()

    def on_train_end(self, logs: Any = None) -> None:
        self.done.set()

    def _watch(self) -> None:
        while not self.done.wait(0.1):
            self.busy.append(float(subprocess.check_output(_BUSY).split()[0]))


def gpu(bench: Bench) -> Iterator[Row]:
    # Without a GPU, a few photos show that it works.
    count, epochs = (2000, 6) if current_device().gpus else (20, 2)
    for model in ("plantxvit", "cbam-vgg16"):
        folder, watcher = bench.linked(count), _Watcher()
        run = plant_models.train(
            folder, model, bench.folder(), figures=False, callbacks=[watcher], recipe="full", epochs=epochs
        )
        photos, batch = int(run.metrics.loc["train", "n"]), run.settings.batch_size
        about = f"an epoch of {model}, full", f"{photos:,}"
        ours = 1000 * run.table("history")["seconds"][1:].median() / photos
        yield Row(
            *about, "ms a photo", ours, "plain fit, another recipe", 1000 * _plain_fit(model, files_in(folder)[:photos])
        )
        if torch := bench.rival("torch_training", model, batch, -(-photos // batch), len(run.classes)):
            if torch.told["parameters"] != sum(np.prod(weight.shape) for weight in watcher.model.trainable_weights):
                raise plant_models.PlantModelsError(f"The PyTorch {model} is not of our size. Mend torch_networks.py.")
            yield Row(*about, "ms a photo", ours, "PyTorch, compiled", 1000 * torch.told["seconds_a_photo"])
        if watcher.busy:
            yield Row(*about, "% of the time that the GPU is idle", 100 - float(np.mean(watcher.busy)))


def _plain_fit(model: str, files: list[Path]) -> float:
    """The seconds a photo of a second epoch on decoded photos, which favours it and needs no TensorFlow."""
    size, batch = PAPER[model]
    images = np.stack([np.asarray(Image.open(file).convert("RGB").resize((size, size))) for file in files])
    network, labels = compiled_network(model, 2), np.arange(len(images)) % 2
    network.fit(images, labels, batch, verbose=0)
    began = time.perf_counter()
    network.fit(images, labels, batch, verbose=0)
    return (time.perf_counter() - began) / len(images)
