"""Every explanation method, by name. Each takes a `Case` and returns float maps: (photo, row, column)."""

from collections.abc import Sequence
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import TYPE_CHECKING

import numpy as np

from plant_models.architectures.registry import LRP_METHODS, architecture_of
from plant_models.backend import require_tensorflow
from plant_models.errors import PlantModelsError

if TYPE_CHECKING:
    from plant_models.explanations.subject import Case


@dataclass(frozen=True)
class Method:
    function: str  # `module:function`, imported on first use
    arguments: tuple[str, ...] = ()
    fine: bool = False  # a value for every pixel, too speckled to read without smoothing
    slow: bool = False  # over a hundred forward passes a photo
    tensorflow: bool = False


METHODS = {
    "gradcam": Method("gradcam:gradcam"),
    "gradcam++": Method("gradcam:gradcam_plus_plus"),
    "attention": Method("attention:attention"),
    **{name: Method("lrp:lrp", (name,), fine=True) for name in LRP_METHODS},
    "smoothgrad": Method("gradients:smoothgrad", fine=True, tensorflow=True),
    "integrated-gradients": Method("gradients:integrated_gradients", fine=True, tensorflow=True),
    "lime": Method("lime:lime", slow=True),
    "occlusion": Method("occlusion:occlusion", slow=True, tensorflow=True),
}


def choose_methods(model: str, wanted: str | Sequence[str] | None) -> tuple[str, ...]:
    """The methods named in a list or between commas. `all` is every one that fits, `lrp` the five composites."""
    fitting = architecture_of(model).methods
    names = wanted.split(",") if isinstance(wanted, str) else wanted or [architecture_of(model).default_method]
    families = {"all": [name for name in METHODS if name in fitting], "lrp": list(LRP_METHODS)}
    chosen = [method for name in names for method in families.get(name.strip(), [name.strip()])]
    for method in chosen:
        if method not in fitting:
            raise PlantModelsError(f"{method!r} is not a method for {model}. These are: {', '.join(families['all'])}.")
    return tuple(dict.fromkeys(chosen))


def heatmaps(case: "Case", name: str) -> np.ndarray:
    """The raw maps of one method."""
    method = METHODS[name]
    if method.tensorflow:
        require_tensorflow(f"The {name} method")
    return resolve_name(f"plant_models.explanations.{method.function}")(case, *method.arguments)


def readable(raw: np.ndarray, name: str) -> np.ndarray:
    """One map as it is shown and scored: the evidence for the class, from 0 to 1."""
    import cv2

    if name in METHODS and METHODS[name].fine:
        raw = cv2.GaussianBlur(raw, (0, 0), len(raw) / 112)
    heat = raw.clip(0)
    heat = heat - heat.min()
    return heat / heat.max() if heat.max() > 0 else heat
