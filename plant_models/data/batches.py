"""One plan of batches from the seed and the epoch, and the gathering of a batch."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from plant_models.data.cache import ArrayCache, Arrays
from plant_models.inputs import NODE_MASK
from plant_models.parallel import chunks, core_count, parallel_map

# Graphs are padded to a multiple of this, which keeps the number of shapes small.
_NODE_MULTIPLE = 4
_NODE_AXES = {"nodes": (1,), NODE_MASK: (1,), "adjacency": (1, 2)}
# TensorFlow and JAX copy an array once more unless it starts at a multiple of this many bytes.
_ALIGNMENT = 64
# The batches that are gathered and augmented at once.
_WORKERS = min(max(core_count(), 2), 16)


def collate(photos: Sequence[Arrays]) -> Arrays:
    """Stacks prepared photos. Graphs are padded with unconnected nodes, and a mask marks the real ones."""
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
        batch[NODE_MASK] = (np.arange(size) < counts[:, None]).astype(np.float32)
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


def gather(store: ArrayCache, digests: Iterable[str]) -> Arrays:
    return collate([store[digest] for digest in digests])


def in_order(store: ArrayCache, digests: Iterable[str], size: int) -> Iterator[Arrays]:
    return parallel_map(BatchReader(store), chunks(digests, size), ahead=2)


class BatchReader:
    """`gather`, with each picture or feature map copied only once. It keeps up to `held_bytes` of them in memory."""

    def __init__(self, store: ArrayCache, held_bytes: int = 0) -> None:
        self.store, self.held_bytes = store, held_bytes
        self._held: dict[str, np.ndarray] = {}
        self._example: Arrays = {}

    def __call__(self, digests: Sequence[str]) -> Arrays:
        self._example = self._example or self.store[digests[0]]
        if len(self._example) > 1:  # graphs, which are small and differ in size
            return gather(self.store, digests)
        ((name, example),) = self._example.items()
        batch = _aligned(len(digests), example)
        for row, digest in zip(batch, digests, strict=True):
            if digest in self._held:
                row[:] = self._held[digest]
                continue
            self.store.read_into(digest, row)
            if (len(self._held) + 1) * row.nbytes <= self.held_bytes:
                self._held[digest] = row.copy()
        return {name: batch}


def _aligned(count: int, like: np.ndarray) -> np.ndarray:
    memory = np.empty(count * like.nbytes + _ALIGNMENT, np.uint8)
    return np.ndarray((count, *like.shape), like.dtype, memory, -memory.ctypes.data % _ALIGNMENT)


@dataclass(frozen=True)
class TrainingBatches:
    """The batches of every epoch. Each follows from the seed, the epoch and the step alone."""

    read: BatchReader
    digests: np.ndarray
    targets: np.ndarray
    batch_size: int
    accumulation: int
    seed: int
    augment: Callable[[Arrays, np.random.Generator], Arrays]  # the part of augmentation that draws random numbers
    weights: np.ndarray | None = None  # of each photo in the loss
    min_steps: int = 1

    @property
    def steps(self) -> int:
        return max(-(-len(self.digests) // self.batch_size), self.min_steps) * self.accumulation

    def plan(self, epoch: int) -> np.ndarray:
        """A row of photo indices for each step. The last batch is filled up from the first, so all have one shape."""
        rng, passes = (
            np.random.default_rng([self.seed, epoch]),
            -(-self.min_steps * self.batch_size // len(self.digests)),
        )
        order = np.concatenate([rng.permutation(len(self.digests)) for _ in range(passes)])
        return np.resize(order, (self.steps, self.batch_size // self.accumulation))

    def batch(self, epoch: int, step: int, indices: np.ndarray) -> Arrays:
        batch = self.augment(
            self.read(list(self.digests[indices])), np.random.default_rng([self.seed, epoch, step + 1])
        )
        weights = {} if self.weights is None else {"weights": self.weights[indices]}
        return batch | {"targets": self.targets[indices]} | weights

    def example(self) -> tuple[Any, ...]:
        return _for_fit(self._counted()(0))

    def walk(self, epochs: range, send: Callable[[Any], Any] = lambda batch: batch) -> Iterator[tuple[Any, ...]]:
        """The batches of `epochs` without TensorFlow. `send` is applied to each ahead of its use."""
        batch_at, places = self._counted(), range(epochs.start * self.steps, epochs.stop * self.steps)
        return parallel_map(lambda place: send(_for_fit(batch_at(place))), places, ahead=_WORKERS)

    def dataset(self, epochs: range) -> Any:
        """The same as a `tf.data.Dataset`."""
        import tensorflow as tf

        batch_at = self._counted()
        example = batch_at(0)
        shapes = shapes_of(example)

        def arrays(place: int) -> list[np.ndarray]:
            return list(batch_at(int(place)).values())

        def tensors(place: Any) -> tuple[Any, ...]:
            values = tf.numpy_function(arrays, [place], [array.dtype for array in example.values()])
            named = zip(example, values, strict=True)
            return _for_fit({name: tf.ensure_shape(value, shapes[name]) for name, value in named})

        places = without_autotuning(tf.data.Dataset.range(epochs.start * self.steps, epochs.stop * self.steps))
        # A parallel map works ahead, so it needs no prefetch.
        return places.map(tf.autograph.experimental.do_not_convert(tensors), num_parallel_calls=_WORKERS)

    def _counted(self) -> Callable[[int], Arrays]:
        """From a step's number, counted through all epochs, to its batch."""
        plan = lru_cache(4)(self.plan)

        def batch_at(place: int) -> Arrays:
            epoch, step = divmod(place, self.steps)
            return self.batch(epoch, step, plan(epoch)[step])

        return batch_at


def without_autotuning(dataset: Any) -> Any:
    """Its thread sleeps for doubling periods, and the end of a pass would wait for it to wake."""
    import tensorflow as tf

    options = tf.data.Options()
    options.autotune.enabled = False
    return dataset.with_options(options)


def _for_fit(batch: dict[str, Any]) -> tuple[Any, ...]:
    others = [batch.pop(name) for name in ("targets", "weights") if name in batch]
    return batch, *others
