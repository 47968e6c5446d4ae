"""One plan of batches from the seed and the epoch, and one function that gathers a batch."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from plant_models.data.cache import ArrayCache, Arrays
from plant_models.inputs import NODE_MASK
from plant_models.parallel import chunks, parallel_map

# Graphs are padded to a multiple of this, which keeps the number of shapes small.
_NODE_MULTIPLE = 4
_NODE_AXES = {"nodes": (1,), NODE_MASK: (1,), "adjacency": (1, 2)}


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
    return parallel_map(lambda some: gather(store, some), chunks(digests, size), ahead=2)


@dataclass(frozen=True)
class TrainingBatches:
    """The batches of every epoch. Each follows from the seed, the epoch and the step alone."""

    store: ArrayCache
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
            gather(self.store, self.digests[indices]), np.random.default_rng([self.seed, epoch, step + 1])
        )
        weights = {} if self.weights is None else {"weights": self.weights[indices]}
        return batch | {"targets": self.targets[indices]} | weights

    def walk(self, epoch: int) -> Iterator[tuple[Any, ...]]:
        """An epoch without TensorFlow."""
        batches = parallel_map(lambda step: self.batch(epoch, *step), enumerate(self.plan(epoch)), ahead=8)
        yield from map(_for_fit, batches)

    def dataset(self, epoch: int) -> Any:
        """The same epoch as a `tf.data.Dataset`."""
        import tensorflow as tf

        plan = self.plan(epoch)
        example = self.batch(epoch, 0, plan[0])
        shapes = shapes_of(example)

        def arrays(step: int) -> list[np.ndarray]:
            return list(self.batch(epoch, step, plan[step]).values())

        def tensors(step: Any) -> tuple[Any, ...]:
            values = tf.numpy_function(arrays, [step], [array.dtype for array in example.values()])
            named = zip(example, values, strict=True)
            return _for_fit({name: tf.ensure_shape(value, shapes[name]) for name, value in named})

        steps = without_autotuning(tf.data.Dataset.range(len(plan)))
        return steps.map(tf.autograph.experimental.do_not_convert(tensors), num_parallel_calls=4).prefetch(2)


def without_autotuning(dataset: Any) -> Any:
    """Its thread sleeps for doubling periods, and the end of a pass would wait for it to wake."""
    import tensorflow as tf

    options = tf.data.Options()
    options.autotune.enabled = False
    return dataset.with_options(options)


def _for_fit(batch: dict[str, Any]) -> tuple[Any, ...]:
    others = [batch.pop(name) for name in ("targets", "weights") if name in batch]
    return batch, *others
