"""TensorFlow's CPU kernels for a command that trains one model and ends.

The choice holds for the whole process, so the Python API, which may meet any model next, leaves it alone.
"""

from pathlib import Path

from plant_models.config_files import with_config
from plant_models.devices import choose_cpu_kernels
from plant_models.registry import TRANSFORMERS
from plant_models.workflows.origins import Origins


def choose_for_training(
    model: str | None, config: str | Path | None = None, start_from: Path | None = None, teacher: Path | None = None
) -> None:
    """Takes what `train` takes, and must come before anything that starts TensorFlow."""
    origins = Origins.open(start_from, teacher, None)
    trained, _ = with_config(config, origins.model(model), {})
    used = {trained, *(run.settings.model for run in origins.runs)}
    choose_cpu_kernels(convolutional=not used <= TRANSFORMERS)
