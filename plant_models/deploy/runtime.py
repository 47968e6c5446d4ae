"""What runs a network, whichever library does."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol

from plant_models.inputs import Preprocessing

# In an export, this is in the names of the operations that follow the network.
POSTPROCESSING = "postprocessing"


class Runtime(Protocol):
    def __call__(self, batch: Mapping[str, Any], /) -> Any:
        """From a batch's arrays or tensors, by name, to a run's `Outputs` or an export's `Answers`."""


@dataclass(frozen=True)
class Batched:
    """A runtime whose device is best given `batch_size` photos at once."""

    run: Runtime
    batch_size: int

    def __call__(self, batch: Mapping[str, Any], /) -> Any:
        return self.run(batch)


def batch_size_for(runtime: Runtime, preprocessing: Preprocessing) -> int:
    return max(runtime.batch_size if isinstance(runtime, Batched) else 0, preprocessing.kind.inference_size)
