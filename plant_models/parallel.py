"""Work on all cores. Pillow, OpenCV and SLIC release the interpreter lock, so threads are enough."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor


def core_count() -> int:
    return os.process_cpu_count() or 1


def parallel_map[T, R](function: Callable[[T], R], items: Iterable[T], ahead: int = 32) -> Iterator[R]:
    """The results in order, computed at most `ahead` items before they are asked for."""
    with ThreadPoolExecutor(core_count()) as pool:
        yield from pool.map(function, items, buffersize=ahead)
