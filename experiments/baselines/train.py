"""Plain `fit` of all of a network in float32, at its paper's settings if any: MODEL FOLDER EPOCHS OUT."""

import time
from typing import Any

import keras
import numpy as np

import plant_models
from experiments.baselines.common import photos_in, timed

# Each model's image size and batch size. Lite has no paper, so it takes its recipe's.
PAPER = {"plantxvit": (224, 16), "plantxvit-lite": (224, 16), "cbam-vgg16": (224, 32), "gcn-gat": (128, 32)}
_SEGMENTS, _MOST_NODES = 50, 64


def compiled_network(model: str, class_count: int) -> keras.Model:
    network = plant_models.build_model(model, class_count)
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    network.compile(keras.optimizers.Adam(1e-4), loss, metrics=["accuracy"])
    return network


def _graphs(photos: Any, batch_size: int) -> Any:
    import networkx
    import tensorflow as tf
    from skimage.graph import rag_mean_color
    from skimage.segmentation import slic

    def graph_of(pixels: np.ndarray) -> tuple[np.ndarray, ...]:
        graph = rag_mean_color(pixels, slic(pixels, _SEGMENTS, start_label=0))
        colours = np.array([node["mean color"] for node in graph.nodes.values()]) / 127.5 - 1
        padding = (0, _MOST_NODES - len(graph))
        adjacency = np.pad(networkx.to_numpy_array(graph, weight=None), padding)
        return np.pad(colours, (padding, (0, 0))), adjacency, np.pad(np.ones(len(graph)), padding)

    pixels, labels = zip(*photos.unbatch().as_numpy_iterator(), strict=True)
    inputs = tuple(np.stack(arrays, dtype=np.float32) for arrays in zip(*map(graph_of, pixels), strict=True))
    return tf.data.Dataset.from_tensor_slices((inputs, np.array(labels))).batch(batch_size)


def train(model: str, folder: str, epochs: str, out: str) -> dict[str, float]:
    (size, batch_size), ends = PAPER[model], []
    training, held_out = photos_in(folder, size, validation_split=0.3, subset="both", seed=0, batch_size=batch_size)
    count, network = len(training.file_paths), compiled_network(model, len(training.class_names))
    if model == "gcn-gat":
        training, held_out = _graphs(training, batch_size), _graphs(held_out, batch_size)
    validation = held_out.take(max(len(held_out) // 3, 1))
    clock = keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: ends.append(time.perf_counter()))
    network.fit(training, validation_data=validation, epochs=int(epochs), verbose=0, callbacks=[clock])
    network.evaluate(held_out, verbose=0)
    network.save(f"{out}/model.keras", include_optimizer=False)
    return {"seconds_a_photo": np.diff(ends).min() / count}


if __name__ == "__main__":
    timed(train)
