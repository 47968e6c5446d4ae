"""What a run learns from beside its labelled photos: an earlier run, a teacher, and photos without labels."""

import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from plant_models.class_roles import joined, parts_of
from plant_models.console import log
from plant_models.data.cache import key_of
from plant_models.data.class_names import class_key, folder_name
from plant_models.data.dataset import Dataset, prepare_dataset
from plant_models.data.digests import file_digests
from plant_models.data.groups import sets_by_content
from plant_models.data.seen import learned_photos
from plant_models.data.sources import Source, unlabelled_source
from plant_models.data.stream import Photos, find_photos
from plant_models.errors import PlantModelsError, some
from plant_models.files import file_digest
from plant_models.registry import MODELS, ModelLike
from plant_models.runs import Run, RunLike, folder_suffix, open_run
from plant_models.tasks import Task

# What a run's answers mean, and what gives its network its shape.
_MEANING = ("task", "healthy", "split_seed")
_SHAPE = (
    "image_size", "clahe", "segments", "node_features", "weights", "patch_size", "backbone", "blocks", "width", "heads",
    "tied_patches", "head", "contrast_gates", "residual",
)  # fmt: skip


@dataclass(frozen=True)
class Origins:
    start: Run | None = None
    teacher: Run | None = None
    unlabelled: Source | None = None

    @classmethod
    def open(cls, start: RunLike | None, teacher: RunLike | None, unlabelled: Photos | None) -> Origins:
        runs = (open_run(run) if run else None for run in (start, teacher))
        return cls(next(runs), next(runs), unlabelled_source(find_photos(unlabelled)) if unlabelled else None)

    @property
    def runs(self) -> list[Run]:
        return [run for run in (self.start, self.teacher) if run]

    @property
    def names(self) -> dict[str, str]:
        """By the option that gave each."""
        runs = {"from": self.start, "teacher": self.teacher}
        names = {option: os.path.abspath(run.folder) for option, run in runs.items() if run}
        return names | ({"unlabelled": self.unlabelled.location} if self.unlabelled else {})

    @property
    def folder_suffix(self) -> str:
        return folder_suffix(self.names.items())

    @cached_property
    def record(self) -> dict[str, Any]:
        """What a run stores. Its `fingerprint` changes with any model or photo, but not when one is moved."""
        content = [file_digest(run.model_file) for run in self.runs]
        if self.unlabelled:
            content += sorted(file_digests(self.unlabelled.root, list(self.unlabelled.table["path"])))
        return self.names | {"fingerprint": key_of(list(self.names), content)} if content else {}

    def model(self, named: ModelLike | None) -> ModelLike | None:
        earlier = self.start.settings.model if self.start else None
        if earlier and not named and earlier not in MODELS:
            raise PlantModelsError(
                f"The earlier run is your own network, and a run never brings code with it. Name {earlier} again "
                "with --model FILE.py:FUNCTION."
            )
        if earlier and named and named != earlier and (named in MODELS or earlier in MODELS):
            raise PlantModelsError(
                f"--from goes on training the earlier run's model, {earlier}. Leave --model out or, to pass what it "
                "knows on to another model, use --teacher."
            )
        return named or earlier

    def options(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """What the user gave, over the settings that are kept from the earlier runs."""
        kept: dict[str, Any] = {}
        for run in reversed(self.runs):
            settings = asdict(run.settings)
            kept |= {name: settings[name] for name in _MEANING + (_SHAPE if run is self.start else ())}
            kept |= {"grades": run.options["grades"]} if "grades" in run.options else {}
        if self.start and self.start.settings.recipe == "paper":
            kept["recipe"] = "paper"
        options = {name: value for name, value in kept.items() if value is not None} | dict(given)
        for run in self.runs:
            if options["task"] != run.settings.task:
                raise PlantModelsError(f"The task of {run.folder} is {run.settings.task}. Leave --task out.")
        return options

    def spelt_as_before(self, source: Source) -> Source:
        """Also where a folder of `--review` could not have its class's very name."""
        names = [name for run in reversed(self.runs) for label in run.classes for name in (*parts_of(label), label)]
        known = {class_key(folder_name(name)): name for name in names} | {class_key(name): name for name in names}

        def spelt(label: str) -> str:
            return known.get(class_key(label)) or joined(known.get(class_key(part), part) for part in parts_of(label))

        labels = source.table["label"].map(
            {label: spelt(label) if known else label for label in set(source.table["label"])}
        )
        return replace(source, table=source.table.assign(label=labels))

    def check(self, task: Task) -> list[str]:
        """Stops where the runs do not fit, and returns what a reader of the scores should know."""
        if self.teacher and set(self.teacher.classes) != set(task.classes):
            differing = sorted(set(self.teacher.classes) ^ set(task.classes))
            raise PlantModelsError(
                f"A teacher must know the same classes as the photos have, and {self.teacher.folder} differs in "
                f"{some(map(repr, differing))}. Train the teacher on these photos first."
            )
        if not self.start:
            return []
        if added := [name for name in task.classes if name not in self.start.classes]:
            log.info(f"These classes are new: {some(added, 20)}.")
        if lost := [name for name in self.start.classes if name not in task.classes]:
            return [
                f"The earlier run knew {some(map(repr, lost))}, but this one does not, since it has no such photos. "
                "To keep them, name the earlier photos too: train OLD NEW --from RUN."
            ]
        return []

    def unlabelled_beside(self, dataset: Dataset) -> Dataset | None:
        """The unlabelled photos, without any that are labelled too or are copies of one that is."""
        if self.unlabelled is None:
            return None
        photos = prepare_dataset(self.unlabelled, dataset.preprocessing)
        sets = sets_by_content(pd.concat([photos.table["digest"], dataset.table["digest"]]))
        labelled = np.isin(sets[: len(photos.table)], sets[len(photos.table) :])
        if labelled.all():
            raise PlantModelsError(
                f"Every photo in {self.unlabelled.location} is among the labelled ones. Give --unlabelled other photos."
            )
        if labelled.any():
            log.info(f"{labelled.sum()} of the unlabelled photos are among the labelled ones, and are used only there.")
        return photos.subset(~labelled & ~photos.table["digest"].duplicated())

    def inherited(self, dataset: Dataset, unlabelled: Dataset | None) -> dict[str, np.ndarray]:
        """What recognises the other photos that the model owes something to, so that it is never tested on them."""
        parts = [learned_photos(run)[["digest", "hash"]] for run in self.runs]
        if unlabelled:
            parts.append(pd.DataFrame({"digest": unlabelled.table["digest"], "hash": list(unlabelled.hashes()[:, 0])}))
        others = pd.concat(parts).drop_duplicates("digest") if parts else pd.DataFrame(columns=["digest"])
        others = others[~others["digest"].isin(dataset.table["digest"])]
        if others.empty:
            return {}
        return {"other_digests": others["digest"].to_numpy("S64"), "other_hashes": np.stack(list(others["hash"]))}
