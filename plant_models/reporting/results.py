"""What a report is made from: the tables of a run, or of one evaluation of it."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from plant_models.files import read_arrays, read_table
from plant_models.reporting.tables import proper_name
from plant_models.runs import Run


@dataclass(frozen=True)
class Results:
    run: Run
    folder: Path  # the run's own, or an evaluation's

    def table(self, name: str) -> pd.DataFrame:
        return self.run.table(name) if self.folder == self.run.folder else read_table(self.folder / f"{name}.csv")

    def optional(self, name: str) -> pd.DataFrame:
        """A table that not every folder has. A missing one is empty."""
        return self.table(name) if (self.folder / f"{name}.csv").exists() else pd.DataFrame()

    @cached_property
    def metrics(self) -> pd.DataFrame:
        return self.table("metrics").set_index("split")

    @cached_property
    def per_class(self) -> pd.DataFrame:
        """Each class on the test photos, the weakest first and those without photos last."""
        table = self.table("per_class").query("split == 'test'")
        return table.sort_values(["recall", "n"], kind="stable")

    @cached_property
    def calibration(self) -> pd.Series:
        """The test photos' row."""
        return self.table("calibration").query("split == 'test'").iloc[0]

    @cached_property
    def tested(self) -> pd.DataFrame:
        """The test photos' predictions with `confidence`, `status`, `reason` and `right`, the most confident first."""
        predictions, answers = (self.table(name).query("split == 'test'") for name in ("predictions", "confidence"))
        # Release 0.3 gave no reasons.
        answers = answers.reindex(columns=["confidence", "status", "reason"]).fillna({"reason": ""})
        table = predictions.join(answers).assign(right=predictions["label"] == predictions["predicted"])
        return table.sort_values("confidence", ascending=False, kind="stable")

    @property
    def mistakes(self) -> pd.DataFrame:
        return self.tested[~self.tested["right"]]

    @property
    def labels(self) -> np.ndarray:
        """For a task with one class a photo."""
        return self.run.task.encode(self.tested["label"])

    @property
    def presence(self) -> np.ndarray:
        return self.run.task.presence(self.tested["label"])

    @property
    def probabilities(self) -> np.ndarray:
        return self.tested[self.run.task.probability_columns].to_numpy()

    @cached_property
    def embedding(self) -> dict[str, np.ndarray]:
        return read_arrays(self.folder / "embedding.npz")

    @cached_property
    def cross_validated(self) -> bool:
        """Whether some test photos were scored in folds, and then trained on."""
        return "fold" in self.optional("split")

    @property
    def data_name(self) -> str:
        return str(self.metrics["data"].iloc[0])

    @property
    def title(self) -> str:
        title = f"{proper_name('model', self.run.settings.model)} trained on {self.run.data['name']}"
        return title if self.folder == self.run.folder else f"{title}, tested on {self.data_name}"
