"""Diagnose leaf disease from photos.

Each command of `plant-models` is a function here. They are imported on first use, so importing this is instant.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from plant_models.errors import PlantModelsError

if TYPE_CHECKING:
    from plant_models.architectures.user_models import register_layers
    from plant_models.data.cache import cache_folder, cache_sizes, clear_cache
    from plant_models.deploy.keras_runtime import load_model
    from plant_models.deploy.predictor import Predictor
    from plant_models.runs import Run
    from plant_models.workflows.audit import Audit, audit
    from plant_models.workflows.compare import Comparison, compare
    from plant_models.workflows.evaluate import evaluate
    from plant_models.workflows.explain import explain
    from plant_models.workflows.export import Export, export
    from plant_models.workflows.measure import measure
    from plant_models.workflows.notebook import Datasets, build_model, datasets
    from plant_models.workflows.predict import predict
    from plant_models.workflows.score_heatmaps import score_heatmaps
    from plant_models.workflows.serve import serve
    from plant_models.workflows.sweep import Sweep, sweep
    from plant_models.workflows.train import train
    from plant_models.workflows.use_device import use_device

__version__ = "0.4.0"
__all__ = [
    "Audit", "Export", "PlantModelsError", "Predictor", "Run", "Sweep", "audit", "cache_folder", "cache_sizes",
    "clear_cache", "evaluate", "explain", "export", "predict", "score_heatmaps", "serve", "sweep", "train",
    "Datasets", "build_model", "datasets", "load_model", "register_layers", "Comparison", "compare", "measure",
    "use_device",
]  # fmt: skip

_COMMANDS = ("audit", "evaluate", "explain", "export", "predict", "score_heatmaps", "serve", "sweep", "train")
_HOMES = {
    **{name: f"workflows.{name}" for name in _COMMANDS},
    **{name: f"workflows.{name.lower()}" for name in ("Audit", "Export", "Sweep")},
    **dict.fromkeys(("cache_folder", "cache_sizes", "clear_cache"), "data.cache"),
    **dict.fromkeys(("Comparison", "compare"), "workflows.compare"),
    "measure": "workflows.measure",
    "use_device": "workflows.use_device",
    "Predictor": "deploy.predictor",
    "Run": "runs",
    **dict.fromkeys(("Datasets", "build_model", "datasets"), "workflows.notebook"),
    "load_model": "deploy.keras_runtime",
    "register_layers": "architectures.user_models",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"plant_models.{_HOMES[name]}"), name)
