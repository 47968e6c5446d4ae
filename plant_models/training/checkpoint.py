"""All that an interrupted run needs to go on, in one file that is renamed into place after each epoch."""

import json
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from plant_models.errors import PlantModelsError
from plant_models.files import atomic

_GROUPS = ("network", "optimizer", "best")
# Values by their variable's place in a list. Layers that never train are left out.
State = dict[int, np.ndarray]


@dataclass
class Checkpoint:
    history: list[dict[str, float]] = field(default_factory=list)
    best_epoch: int = 0
    network: State = field(default_factory=dict)  # weights, and the states of dropout's generators
    optimizer: State = field(default_factory=dict)
    best: State = field(default_factory=dict)

    def save(self, file: Path) -> None:
        tensors = {
            f"{group}/{index:05}": np.asarray(array, order="C")
            for group in _GROUPS
            for index, array in getattr(self, group).items()
        }
        with atomic(file) as partial:
            try:
                save_file(tensors, partial, {"history": json.dumps(self.history), "best_epoch": str(self.best_epoch)})
            except SafetensorError as error:
                raise PlantModelsError(
                    f"{file} cannot be written ({error}). Free some disk space and run this again."
                ) from None

    @classmethod
    def load(cls, file: Path) -> "Checkpoint":
        """The saved checkpoint, or an empty one for a new run."""
        if not file.exists():
            return cls()
        try:
            with safe_open(file, "numpy") as saved:
                names, facts = sorted(saved.keys()), saved.metadata()
                groups = {
                    group: {int(name[-5:]): saved.get_tensor(name) for name in names if name.startswith(group)}
                    for group in _GROUPS
                }
        except SafetensorError as error:
            raise PlantModelsError(f"{file} is damaged ({error}). Delete it to train from the first epoch.") from None
        return cls(json.loads(facts["history"]), int(facts["best_epoch"]), **groups)
