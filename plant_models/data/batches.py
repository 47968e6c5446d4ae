"""One plan of batches from the seed and the epoch, and one function that gathers a batch."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from plant_models.data.cache import Arrays, Store
from plant_models.parallel import chunks, parallel_map

# Graphs are padded to a multiple of this, which keeps the number of shapes small.
_NODE_MULTIPLE = 4
_NODE_AXES = {"nodes": (1,), "present": (1,), "adjacency": (1, 2)}


def collate(photos: Sequence[Arrays]) -> Arrays:
    """Stacks prepared photos. Graphs are padded with unconnected nodes, and `present` marks the real ones."""
    batch: Arrays = {
        name: np.stack([photo[name] for photo in photos])
        for name in ("image", "features", "regions")
        if name in photos[0]
    }
    if "nodes" in photos[0]:
        counts = np.array([len(photo["nodes"]) for photo in photos])
        size = -(-counts.max() // _NODE_MULTIPLE) * _NODE_MULTIPLE
        batch["nodes"] = np.zeros((len(photos), size, photos[0]["nodes"].shape[1]), np.float32)
        batch["adjacency"] = np.zeros((len(photos), size, size), np.float32)
        batch["present"] = (np.arange(size) < counts[:, None]).astype(np.float32)
        for index, (photo, count) in enumerate(zip(photos, counts, strict=True)):
            batch["nodes"][index, :count] = photo["nodes"]
            batch["adjacency"][index, :count, :count] = photo["adjacency"]
    return batch


def shapes_of(batch: Arrays) -> dict[str, list[int | None]]:
    """What every batch like this one has in common: None stands for the number of nodes."""
    return {
        name: [None if axis in _NODE_AXES.get(name, ()) else size for axis, size in enumerate(array.shape)]
        for name, array in batch.items()
    }


def gather(store: Store, digests: Iterable[str]) -> Arrays:
    return collate([store[digest] for digest in digests])


def in_order(store: Store, digests: Iterable[str], size: int) -> Iterator[Arrays]:
    return parallel_map(lambda some: gather(store, some), chunks(digests, size), ahead=2)


@dataclass(frozen=True)
class TrainingBatches:
    """The batches of every epoch. Each follows from the seed, the epoch and the step alone."""

    store: Store
    digests: np.ndarray
    labels: np.ndarray
    class_count: int
    batch_size: int
    accumulation: int
    seed: int
    vary: Callable[[Arrays, np.random.Generator], Arrays]  # the part of augmentation that draws random numbers

    @property
    def steps(self) -> int:
        return -(-len(self.digests) // self.batch_size) * self.accumulation

    def plan(self, epoch: int) -> np.ndarray:
        """A row of photo indices for each step. The last batch is filled up from the first, so all have one shape."""
        order = np.random.default_rng([self.seed, epoch]).permutation(len(self.digests))
        return np.resize(order, (self.steps, self.batch_size // self.accumulation))

    def batch(self, epoch: int, step: int, indices: np.ndarray) -> Arrays:
        batch = self.vary(
            gather(self.store, self.digests[indices]), np.random.default_rng([self.seed, epoch, step + 1])
        )
        return batch | {"labels": np.eye(self.class_count, dtype=np.float32)[self.labels[indices]]}

    def walk(self, epoch: int) -> Iterator[tuple[Arrays, np.ndarray]]:
        """An epoch without TensorFlow."""
        batches = parallel_map(lambda step: self.batch(epoch, *step), enumerate(self.plan(epoch)), ahead=8)
        yield from map(_inputs_and_labels, batches)

    def dataset(self, epoch: int) -> Any:
        """The same epoch as a `tf.data.Dataset`."""
        import tensorflow as tf

        plan = self.plan(epoch)
        example = self.batch(epoch, 0, plan[0])
        shapes = shapes_of(example)

        def arrays(step: int) -> list[np.ndarray]:
            return list(self.batch(epoch, step, plan[step]).values())

        def tensors(step: Any) -> tuple[dict[str, Any], Any]:
            values = tf.numpy_function(arrays, [step], [array.dtype for array in example.values()])
            named = zip(example, values, strict=True)
            return _inputs_and_labels({name: tf.ensure_shape(value, shapes[name]) for name, value in named})

        steps = without_autotuning(tf.data.Dataset.range(len(plan)))
        return steps.map(tf.autograph.experimental.do_not_convert(tensors), num_parallel_calls=4).prefetch(2)


def without_autotuning(dataset: Any) -> Any:
    """Its thread sleeps for doubling periods, and the end of a pass would wait for it to wake."""
    import tensorflow as tf

    options = tf.data.Options()
    options.autotune.enabled = False
    return dataset.with_options(options)


def _inputs_and_labels(batch: dict[str, Any]) -> tuple[dict[str, Any], Any]:
    labels = batch.pop("labels")
    return batch, labels
