"""`serve`: a web page to try a model on."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from plant_models.console import log
from plant_models.data.stream import prepared_photos
from plant_models.deploy.inference import fastest_network
from plant_models.deploy.predictor import Predictor
from plant_models.errors import require_packages
from plant_models.runs import Run, RunLike, is_run, notes_for_readers, open_run


def serve(model: RunLike, host: str = "127.0.0.1", port: int = 7860, *, wait: bool = True) -> Any:
    """Serves the page, with analytics and sharing off, and returns its `gradio.Blocks`.

    Args:
        model: A run, or an export. Only a run gives heatmaps.
        host: The address to listen on. The page has no login.
        port: The port to listen on.
        wait: Serve until Ctrl-C. Without it, call `close()` on the result.
    """
    require_packages(["gradio"])
    os.environ["GRADIO_ANALYTICS_ENABLED"] = "False"
    from plant_models.deploy.web_page import open_page

    if is_run(model):
        run = open_run(model)
        predictor, heatmap = _with_heatmaps(run)
        page = open_page(predictor, heatmap, run.title, notes_for_readers(run, []), host, port)
    else:
        notes = ["For heatmaps, serve the run that this was exported from."]
        page = open_page(Predictor.open(model), None, Path(str(model)).name, notes, host, port)
    log.info(f"Open {page.local_url} in a browser. Ctrl-C stops it.")
    if wait:
        page.block_thread()
    return page


def _with_heatmaps(run: Run) -> tuple[Predictor, Callable[[Path], np.ndarray]]:
    # Here, since serving an export needs no TensorFlow.
    from plant_models.explanations.methods import explainers, readable
    from plant_models.reporting import overlays
    from plant_models.workflows.explaining import explained_batches, explained_model

    model, method = explained_model(run), run.spec.default_method
    group = explainers(model, [method])

    def draw(path: Path) -> np.ndarray:
        ((explanations, (photo,)),) = explained_batches(
            group, prepared_photos([path], run.preprocessing, overlays.display_size)
        )
        return overlays.overlay(photo.display, readable(explanations.maps[method][0], method))

    return Predictor.of_network(run, fastest_network(run, model.network)), draw
