"""All that an interrupted run needs to go on, in one file that is renamed into place after an epoch."""

import json
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from plant_models.errors import PlantModelsError
from plant_models.files import atomic

_GROUPS = ("network", "optimizer", "best")
# Values, on the host or the device, by their variable's place in a list. Layers that never train are left out.
State = dict[int, Any]
# A file over this size is passed over while writing it would take more than this share of the time.
_SMALL_BYTES, _WRITING_SHARE = 5_000_000, 0.05


@dataclass(frozen=True)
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
    def load(cls, file: Path) -> Checkpoint:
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


class CheckpointWriter:
    """Writes each epoch's checkpoint, or as many as there is time for. Leaving its block writes one that is owed."""

    def __init__(self, file: Path) -> None:
        self.file = file
        self._owed: Checkpoint | None = None
        self._due = -float("inf")

    def __enter__(self) -> CheckpointWriter:
        return self

    def __exit__(self, *error: object) -> None:
        if self._owed:
            self._owed.save(self.file)

    def offer(self, checkpoint: Checkpoint) -> None:
        if (began := time.monotonic()) < self._due:
            self._owed = checkpoint
            return
        checkpoint.save(self.file)
        self._owed = None
        if self.file.stat().st_size > _SMALL_BYTES:
            self._due = began + (time.monotonic() - began) / _WRITING_SHARE
