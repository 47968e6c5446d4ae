"""Running a sweep's jobs on a Ray cluster whose machines all see the data and the output at the same paths."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from plant_models.errors import PlantModelsError, require_packages

# Calls a function once for each tuple of arguments, and yields each index and result as it finishes.
Runner = Callable[[Callable[..., Any], Sequence[tuple[Any, ...]]], Iterator[tuple[int, Any]]]


def run_here(function: Callable[..., Any], calls: Sequence[tuple[Any, ...]]) -> Iterator[tuple[int, Any]]:
    return ((index, function(*arguments)) for index, arguments in enumerate(calls))


@contextmanager
def runner_for(address: str | None) -> Iterator[Runner]:
    if address is None:
        yield run_here
        return
    require_packages(["ray"])
    import ray

    try:
        ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
    except (ConnectionError, ValueError) as error:
        raise PlantModelsError(
            f"No Ray cluster answers at {address} ({error}). Start one with `ray start --head`."
        ) from None
    try:
        yield _run_on_ray
    finally:
        ray.shutdown()


def _run_on_ray(function: Callable[..., Any], calls: Sequence[tuple[Any, ...]]) -> Iterator[tuple[int, Any]]:
    """A job takes one GPU or, in a cluster with none, a machine's cores. A lost worker's result is its error."""
    import ray

    cores = [node["Resources"]["CPU"] for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU")]
    share: Any = {"num_gpus": 1} if ray.cluster_resources().get("GPU") else {"num_cpus": min(cores, default=1)}
    remote = ray.remote(**share)(function)
    pending = {remote.remote(*arguments): index for index, arguments in enumerate(calls)}
    while pending:
        (done,), _ = ray.wait(list(pending))
        try:
            yield pending[done], ray.get(done)
        except ray.exceptions.RayError as error:
            yield pending[done], error
        del pending[done]
