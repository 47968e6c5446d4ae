"""The parts of a run as plain Keras and tf.data objects, for your own `model.fit`."""

import random
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from plant_models import backend
from plant_models.architectures.networks import architecture_of, build_network, inference_form
from plant_models.data.batches import gather, shapes_of, without_autotuning
from plant_models.data.cache import ArrayCache
from plant_models.data.dataset import prepare_dataset, split_dataset
from plant_models.data.sources import Data, read_source
from plant_models.errors import PlantModelsError
from plant_models.registry import ModelLike
from plant_models.settings import Settings, data_options, parse_options
from plant_models.tasks import Task
from plant_models.training.recipes import resolve


@dataclass(frozen=True)
class Datasets:
    """Each part is a `tf.data.Dataset` of batches: RGB in 0..255 (or a graph's arrays) and one-hot labels."""

    train: Any
    val: Any
    test: Any
    classes: list[str]
    photos: pd.DataFrame  # path, label and split. `val` and `test` keep its order


def build_model(model: ModelLike, class_count: int, **settings: Any) -> Any:
    """A float32 `keras.Model` that gives logits, with its pretrained weights and every layer trainable.

    Args:
        model: A name from the registry. Where it has a paper, this is the paper's form.
        class_count: The number of logits.
        settings: Any that shape the network, such as `image_size`, `patch_size`, `blocks` or `weights="random"`.

    Example:
        >>> build_model("plantxvit", 4, image_size=224, patch_size=5).count_params()
        850500
    """
    if not isinstance(class_count, int | np.integer) or class_count < 1:
        raise PlantModelsError(f"class_count must be a number such as len(data.classes), not {class_count!r}.")
    # Python's generator follows `keras.utils.set_random_seed`.
    resolved = _settings(model, {"seed": random.randrange(2**31), **settings})
    architecture = architecture_of(model)
    network = build_network(architecture, resolved, int(class_count))
    return inference_form(architecture, resolved, network)


def datasets(data: Data, model: ModelLike = "plantxvit", **settings: Any) -> Datasets:
    """The photos as `train` preprocesses and splits them, with copies and groups kept on one side.

    Args:
        data: A folder, a label file, a zip, or "sample".
        model: Whose preprocessing to use. Only the VGG16 and graph models differ from the default.
        settings: Such as `image_size`, `batch_size`, `split_seed`, `seed` (for shuffling) or `label_column`.
    """
    resolved = _settings(model, settings)
    source = read_source(data, **data_options(settings))
    dataset = split_dataset(prepare_dataset(source, resolved.preprocessing), resolved)
    table, task = dataset.table, dataset.task(resolved)
    train, val, test = (
        _batches(dataset.store, table[table["split"] == part], task, resolved, shuffle=part == "train")
        for part in ("train", "val", "test")
    )
    return Datasets(train, val, test, task.classes, table[["path", "label", "split"]])


def _settings(model: ModelLike, settings: dict[str, Any]) -> Settings:
    architecture = architecture_of(model)
    recipe = "paper" if "paper" in architecture.recipes else "quick"
    options = {"recipe": recipe, **parse_options(settings), "precision": "float32"}
    return resolve(architecture, options, backend.current_device())


def _batches(store: ArrayCache, photos: pd.DataFrame, task: Task, settings: Settings, shuffle: bool) -> Any:
    import tensorflow as tf

    digests, targets = photos["digest"].to_numpy(), task.targets(photos["label"])
    shapes = shapes_of(gather(store, digests[:1]))

    def arrays(rows: np.ndarray) -> list[np.ndarray]:
        return [*(array.astype(np.float32) for array in gather(store, digests[rows]).values()), targets[rows]]

    def tensors(rows: Any) -> tuple[Any, Any]:
        *values, labels = tf.numpy_function(arrays, [rows], [tf.float32] * (len(shapes) + 1))
        inputs = {name: tf.ensure_shape(x, [None, *shapes[name][1:]]) for name, x in zip(shapes, values, strict=True)}
        return inputs.get("image", inputs), tf.ensure_shape(labels, [None, task.output_count])

    rows = without_autotuning(tf.data.Dataset.range(len(digests)))
    rows = rows.shuffle(len(digests), seed=settings.seed) if shuffle else rows
    return rows.batch(settings.batch_size).map(tf.autograph.experimental.do_not_convert(tensors)).prefetch(2)
