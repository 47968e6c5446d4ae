"""Plain `fit` of all of a network in float32, at its paper's settings if any: MODEL FOLDER EPOCHS RUNS OUT."""

import time
from typing import Any

import keras
import numpy as np

from experiments.baselines.common import photos_in, timed
from plant_models.architectures.networks import build_network
from plant_models.architectures.registry import architecture_of
from plant_models.backend import start
from plant_models.settings import Settings
from plant_models.training.recipes import resolve

_MOST_NODES = 64


def plain_settings(model: str) -> Settings:
    recipe = "paper" if "paper" in architecture_of(model).recipes else "full"
    return resolve(model, {"recipe": recipe, "precision": "float32"}, start())


def compiled_network(settings: Settings, class_count: int) -> keras.Model:
    network = build_network(settings, class_count)
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    network.compile(keras.optimizers.Adam(1e-4), loss, metrics=["accuracy"])
    return network


def _graphs(photos: Any, settings: Settings) -> Any:
    import networkx
    import tensorflow as tf
    from skimage.graph import rag_mean_color
    from skimage.segmentation import slic

    def graph_of(pixels: np.ndarray) -> tuple[np.ndarray, ...]:
        graph = rag_mean_color(pixels, slic(pixels, settings.segments, start_label=0))
        colours = np.array([node["mean color"] for node in graph.nodes.values()]) / 127.5 - 1
        padding = (0, _MOST_NODES - len(graph))
        adjacency = np.pad(networkx.to_numpy_array(graph, weight=None), padding)
        return np.pad(colours, (padding, (0, 0))), adjacency, np.pad(np.ones(len(graph)), padding)

    pixels, labels = zip(*photos.unbatch().as_numpy_iterator(), strict=True)
    inputs = tuple(np.stack(arrays, dtype=np.float32) for arrays in zip(*map(graph_of, pixels), strict=True))
    return tf.data.Dataset.from_tensor_slices((inputs, np.array(labels))).batch(settings.batch_size)


def train(model: str, folder: str, epochs: str, runs: str, out: str) -> dict[str, float]:
    settings, ends = plain_settings(model), []
    options = {"validation_split": 0.3, "subset": "both", "seed": 0, "batch_size": settings.batch_size}
    training, held_out = photos_in(folder, settings.image_size, **options)
    count, classes = len(training.file_paths), len(training.class_names)
    if settings.segments:
        training, held_out = _graphs(training, settings), _graphs(held_out, settings)
    validation = held_out.take(max(len(held_out) // 3, 1))
    clock = keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: ends.append(time.perf_counter()))
    for _ in range(int(runs)):
        network = compiled_network(settings, classes)
        network.fit(training, validation_data=validation, epochs=int(epochs), verbose=0, callbacks=[clock])
        network.evaluate(held_out, verbose=0)
        network.save(f"{out}/model.keras", include_optimizer=False)
    return {"seconds_a_photo": np.diff(ends).min() / count}


if __name__ == "__main__":
    timed(train)
