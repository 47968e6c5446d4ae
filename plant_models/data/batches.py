"""One plan of batches from the seed and the epoch, and the gathering of a batch."""

import weakref
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import batched
from typing import Any

import numpy as np

from plant_models.data.cache import ArrayCache, Arrays
from plant_models.inputs import NODE_MASK
from plant_models.parallel import core_count, parallel_map

# Graphs are padded to a multiple of this, which keeps the number of shapes small.
_NODE_MULTIPLE = 4
_NODE_AXES = {"nodes": (1,), NODE_MASK: (1,), "adjacency": (1, 2)}
# TensorFlow and JAX copy an array once more unless it starts at a multiple of this many bytes.
_ALIGNMENT = 64
# Handing work from one thread to another costs more than gathering a batch does, so a few batches travel together.
_LARGEST_BUNDLE, _BUNDLE_BYTES = 4, 20 * 10**6
# The bundles that are gathered and augmented at once.
_WORKERS = min(max(core_count(), 2), 12)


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
    return parallel_map(BatchReader(store), batched(digests, size), ahead=2)


class BatchReader:
    """`gather`, with each picture or feature map copied only once. It keeps up to `held_bytes` of them in memory."""

    def __init__(self, store: ArrayCache, held_bytes: int = 0) -> None:
        self.store, self.held_bytes = store, held_bytes
        self._held: dict[str, np.ndarray] = {}
        self._example: Arrays = {}
        self._spare: dict[int, list[bytearray]] = defaultdict(list)

    def __call__(self, digests: Sequence[str]) -> Arrays:
        self._example = self._example or self.store[digests[0]]
        if len(self._example) > 1:  # graphs, which are small and differ in size
            return gather(self.store, digests)
        ((name, example),) = self._example.items()
        batch = self._empty(len(digests), example)
        for row, digest in zip(batch, digests, strict=True):
            if digest in self._held:
                row[:] = self._held[digest]
                continue
            self.store.read_into(digest, row)
            if (len(self._held) + 1) * row.nbytes <= self.held_bytes:
                self._held[digest] = row.copy()
        return {name: batch}

    def _empty(self, count: int, like: np.ndarray) -> np.ndarray:
        """In the memory of a batch that nothing refers to any more: fresh pages cost more than filling them does."""
        spare = self._spare[count]
        try:
            memory = spare.pop()
        except IndexError:
            memory = bytearray(count * like.nbytes + _ALIGNMENT)
        offset = -np.frombuffer(memory, np.uint8).ctypes.data % _ALIGNMENT
        batch: np.ndarray = np.ndarray((count, *like.shape), like.dtype, memory, offset)
        weakref.finalize(batch, spare.append, memory)
        return batch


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
        return _for_fit(dict(self._first))

    def walk(self, epochs: range, send: Callable[[Any], Any] = lambda bundle: bundle) -> Iterator[tuple[Any, ...]]:
        """The batches of `epochs` without TensorFlow, in bundles. `send` is applied to each ahead of its use."""
        starts, bundle_at = self._bundles(epochs)
        return parallel_map(lambda start: send(tuple(map(_for_fit, bundle_at(start)))), starts, ahead=_WORKERS)

    def dataset(self, epochs: range) -> Any:
        """The same as a `tf.data.Dataset`."""
        import tensorflow as tf

        (starts, bundle_at), shapes = self._bundles(epochs), shapes_of(self._first)
        types = [array.dtype for array in self._first.values()] * starts.step

        def arrays(start: int) -> list[np.ndarray]:
            return [array for batch in bundle_at(int(start)) for array in batch.values()]

        def tensors(start: Any) -> tuple[Any, ...]:
            values = iter(tf.numpy_function(arrays, [start], types))
            return tuple(
                _for_fit({name: tf.ensure_shape(next(values), shape) for name, shape in shapes.items()})
                for _ in range(starts.step)
            )

        dataset = without_autotuning(tf.data.Dataset.range(starts.start, starts.stop, starts.step))
        # A parallel map works ahead, so it needs no prefetch.
        return dataset.map(tf.autograph.experimental.do_not_convert(tensors), num_parallel_calls=_WORKERS)

    @cached_property
    def _first(self) -> Arrays:
        return self.batch(0, 0, self.plan(0)[0])

    def _bundles(self, epochs: range) -> tuple[range, Callable[[int], list[Arrays]]]:
        """The first step of each bundle, counted through all epochs, and the function from that to its batches.

        The last bundle may reach past the last epoch.
        """
        size = int(np.clip(_BUNDLE_BYTES // sum(array.nbytes for array in self._first.values()), 1, _LARGEST_BUNDLE))
        plan = lru_cache(4)(self.plan)

        def bundle_at(start: int) -> list[Arrays]:
            places = (divmod(place, self.steps) for place in range(start, start + size))
            return [self.batch(epoch, step, plan(epoch)[step]) for epoch, step in places]

        return range(epochs.start * self.steps, epochs.stop * self.steps, size), bundle_at


def without_autotuning(dataset: Any) -> Any:
    """Its thread sleeps for doubling periods, and the end of a pass would wait for it to wake."""
    import tensorflow as tf

    options = tf.data.Options()
    options.autotune.enabled = False
    return dataset.with_options(options)


def _for_fit(batch: dict[str, Any]) -> tuple[Any, ...]:
    others = [batch.pop(name) for name in ("targets", "weights") if name in batch]
    return batch, *others
