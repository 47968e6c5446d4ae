"""What runs a network, whichever library does."""

from collections.abc import Mapping
from typing import Any, Protocol

# In an export, this is in the names of the operations that follow the network.
POSTPROCESSING = "postprocessing"


class Runtime(Protocol):
    def __call__(self, batch: Mapping[str, Any], /) -> Any:
        """From a batch's arrays or tensors, by name, to a run's `Outputs` or an export's `Answers`."""
