"""What travels with an export: its record, and a model card for the person who is handed it."""

from dataclasses import asdict, replace
from typing import Any

import pandas as pd

from plant_models.class_roles import healthy_classes
from plant_models.deploy.formats import CLASSIFIER
from plant_models.deploy.interface import QUANTISATIONS, describe_input, describe_outputs
from plant_models.evaluation.calibration import Calibration
from plant_models.evaluation.intervals import share_interval
from plant_models.reasons import REASONS
from plant_models.reporting.page import render
from plant_models.runs import FORMAT_VERSION, Run, notes_for_others


def export_record(run: Run, format: str, quantisation: str | None = None) -> dict[str, Any]:
    calibration = Calibration.of(run)
    applies_clahe = run.preprocessing.clahe and format == CLASSIFIER
    # What is left for an app to do.
    preparation = replace(run.preprocessing, clahe=False) if applies_clahe else run.preprocessing
    record = {
        "format_version": FORMAT_VERSION,
        "format": format,
        "model": run.settings.model,
        "recipe": run.settings.recipe,
        "data": run.data["name"],
        "classes": run.classes,
        "task": run.task.record,
        "preparation": asdict(preparation),
        "applies_clahe": applies_clahe,
        "input": describe_input(preparation),
        "batch_size": run.settings.inference_size,
        "calibration": {
            "temperature": calibration.temperature,
            "least_confidence": calibration.least_confidence,
            "most_distance": 1,
        },
        "reasons": REASONS,
        "quantised": bool(quantisation),
        "quantisation": quantisation,
    }
    return record | {"model_card": _model_card(run, record)}


def _model_card(run: Run, record: dict[str, Any]) -> str:
    return render(
        "model_card.md",
        run=run,
        notes=notes_for_others(run),
        metrics=run.metrics.to_dict("index"),
        per_class=run.table("per_class").query("split == 'test'").to_dict("records"),
        missed=_called_healthy(
            run.table("predictions").assign(group=run.table("split")["group"]).query("split == 'test'"),
            healthy_classes(run.classes, run.settings.healthy),
        ),
        calibration=run.table("calibration").set_index("split").loc["test"],
        pretrained=run.spec.pretrained,
        record=record,
        quantisation=QUANTISATIONS.get(record["quantisation"]),
        outputs=describe_outputs(record["format"], run.spec, run.preprocessing),
    )


def _called_healthy(tested: pd.DataFrame, healthy: list[str]) -> dict[str, float] | None:
    """The diseased test leaves that were given a healthy class, if there is one."""
    diseased = tested[~tested["label"].isin(healthy)]
    if len(diseased) in (0, len(tested)):
        return None
    missed = diseased["predicted"].isin(healthy)
    low, high = share_interval(missed.to_numpy(), diseased["group"].to_numpy())
    return {"count": int(missed.sum()), "of": len(missed), "share": missed.mean(), "low": low, "high": high}
