"""Every explainer, by name."""

from collections.abc import Sequence
from pkgutil import resolve_name

import cv2
import numpy as np

from plant_models.errors import PlantModelsError
from plant_models.explanations.explainer import ExplainedModel, Explainer, ExplainerGroup
from plant_models.explanations.lrp_rules import COMPOSITES

# Imported on first use, since some need TensorFlow.
METHODS = {
    "evidence": "evidence:Evidence",
    "gradcam": "gradcam:GradCam",
    "gradcam++": "gradcam:GradCamPlusPlus",
    "attention": "attention:Attention",
    **dict.fromkeys(COMPOSITES, "lrp:Lrp"),
    "smoothgrad": "gradients:SmoothGrad",
    "integrated-gradients": "gradients:IntegratedGradients",
    "lime": "lime:Lime",
    "occlusion": "occlusion:Occlusion",
}
# The default methods that a report shows, with a sentence for its reader. LRP beats the controls on PlantXViT, Lite and
# CBAM-VGG16, and a model decides by its evidence map. Other defaults lose to them, or have not been scored.
TRUSTED = {
    "evidence": (
        "The maps are the model's own scores for signs of disease in each small part of a photo, so that of a leaf "
        "which it calls healthy stays dark."
    ),
    "lrp-epsilon-gamma-box": (
        "The maps are made by tracing the guess back through the model to the photo (layer-wise relevance propagation)."
    ),
}


def explainer_class(name: str) -> type[Explainer]:
    return resolve_name(f"plant_models.explanations.{METHODS[name]}")


def fitting_methods(model: ExplainedModel) -> list[str]:
    return [name for name in METHODS if explainer_class(name).fits(model)]


def choose_methods(model: ExplainedModel, wanted: str | Sequence[str] | None) -> list[str]:
    """The methods named in a list or between commas. `all` is every one that fits, `lrp` the five composites."""
    chosen: list[str] = []
    for name in map(str.strip, wanted.split(",") if isinstance(wanted, str) else wanted or [model.spec.default_method]):
        chosen += fitting_methods(model) if name == "all" else list(COMPOSITES) if name == "lrp" else [name]
    for name in chosen:
        if name not in METHODS or not explainer_class(name).fits(model):
            raise PlantModelsError(
                f"{name!r} is not a method for this model. These are: {', '.join(fitting_methods(model))}."
            )
    return list(dict.fromkeys(chosen))


def explainers(model: ExplainedModel, names: Sequence[str]) -> ExplainerGroup:
    return ExplainerGroup(model, [explainer_class(name)(model, name) for name in names])


def readable(raw: np.ndarray, name: str) -> np.ndarray:
    """One map as it is shown and scored: the evidence for the class, from 0 to 1."""
    if name in METHODS and explainer_class(name).fine:
        raw = cv2.GaussianBlur(raw, (0, 0), len(raw) / 112)
    heat = raw.clip(0)
    heat = heat - heat.min()
    return heat / heat.max() if heat.max() > 0 else heat
