"""The rows that sum up one group of photos, such as a plot on a date: one for each disease."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from plant_models.class_roles import healthy_classes
from plant_models.evaluation.intervals import share_interval
from plant_models.runs import Run
from plant_models.survey.incidence import Answers, Estimate, HeldOut, incidences
from plant_models.tasks import Task

ANY_DISEASE = "any disease"
# A healthy leaf may measure a little, from its stalk, specks and scars.
DISEASED_FROM_PERCENT = 1


@dataclass(frozen=True)
class Diagnoses:
    """Sums up rows of `predict`."""

    task: Task
    healthy: list[str]

    @classmethod
    def of(cls, task: Task, run: Run | None) -> Diagnoses:
        named = run.settings.healthy if run else "auto"
        healthy = healthy_classes(task.classes, named)
        if task.name == "grade" and named == "auto" and "0" in task.classes:
            healthy = ["0"]
        return cls(task, healthy)

    @property
    def diseases(self) -> dict[str, list[str]]:
        """What gets a row, and the classes that count for it."""
        ill = [name for name in self.task.classes if name not in self.healthy]
        each = {f"grade {name}" if self.task.name == "grade" else name: [name] for name in ill}
        return ({ANY_DISEASE: ill} if self.healthy and len(ill) != 1 else {}) | each

    def shown_by(self, labels: Iterable[str]) -> np.ndarray:
        """(photo, disease)"""
        members = np.array([np.isin(self.task.classes, classes) for classes in self.diseases.values()])
        return self.task.presence(list(labels)) @ members.T

    def held_out(self, rows: pd.DataFrame) -> HeldOut:
        """From rows of `held_out_rows`."""
        unsure = (rows["status"] == "unsure").to_numpy()
        return HeldOut(self.shown_by(rows["predicted"]), unsure, self.shown_by(rows["label"]))

    def summary(self, photos: pd.DataFrame, held_out: HeldOut | None) -> pd.DataFrame:
        read = photos[photos["status"] != "error"]
        answers = Answers(self.shown_by(read["label"]), (read["status"] == "unsure").to_numpy())
        named = answers.named[~answers.unsure].sum(axis=0)
        estimates = incidences(answers, held_out, range(len(named)))
        rows = pd.DataFrame(
            {"disease": disease, **_counts(photos), "diseased": count, **_columns("incidence", estimate)}
            for disease, count, estimate in zip(self.diseases, named, estimates, strict=True)
        )
        if self.task.name == "grade":
            numbers = pd.to_numeric(pd.Series(self.task.classes), errors="coerce")
            scale = numbers.to_numpy(float) if np.isfinite(numbers).all() else np.arange(len(numbers), dtype=float)
            grades = read["label"].map(dict(zip(self.task.classes, scale, strict=True)))
            rows = rows.assign(**_columns("mean_grade", mean_of(grades, scale.min(), scale.max())))
        return rows.assign(**_mean_percent(photos)) if "percent_diseased" in photos else rows


def held_out_rows(run: Run) -> pd.DataFrame:
    """The `split`, `label`, `predicted` and `status` of each photo that the run did not learn from."""
    rows = run.table("predictions").assign(status=run.table("confidence")["status"])
    return rows.loc[rows["split"] != "train", ["split", "label", "predicted", "status"]]


def measured_summary(photos: pd.DataFrame) -> pd.DataFrame:
    """Sums up rows of `measure`."""
    diseased = (photos["percent_diseased"].dropna() >= DISEASED_FROM_PERCENT).to_numpy()
    incidence = Estimate(diseased.mean(), *share_interval(diseased)) if len(diseased) else Estimate()
    row = {"disease": ANY_DISEASE, **_counts(photos), "diseased": diseased.sum(), **_columns("incidence", incidence)}
    return pd.DataFrame([row | _mean_percent(photos) | {"mean_lesions": photos["lesions"].astype(float).mean()}])


def mean_of(values: pd.Series, least: float, most: float) -> Estimate:
    """With Student's 95% interval, kept on the scale. Values that are all alike say nothing of their spread."""
    values = values.dropna().astype(float)
    if values.nunique() < 2:
        return Estimate(values.mean())
    mean, margin = values.mean(), stdtrit(len(values) - 1, 0.975) * values.std() / np.sqrt(len(values))
    return Estimate(mean, max(mean - margin, least), min(mean + margin, most))


def _mean_percent(photos: pd.DataFrame) -> dict[str, float]:
    return _columns("mean_percent_diseased", mean_of(photos["percent_diseased"], 0, 100))


def _counts(photos: pd.DataFrame) -> dict[str, int]:
    unread, answered = ((photos["status"] == status).sum() for status in ("error", "ok"))
    return {"photos": len(photos), "unread": unread, "unsure": len(photos) - unread - answered}


def _columns(name: str, estimate: Estimate) -> dict[str, float]:
    return dict(zip((name, f"{name}_low", f"{name}_high"), estimate, strict=True))
