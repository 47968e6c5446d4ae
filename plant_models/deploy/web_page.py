"""The page to try a model on: a photo goes in, and the classes and a heatmap, or "not sure", come out."""

from collections.abc import Callable
from html import escape
from pathlib import Path
from typing import Any

import gradio as gr
import numpy as np

from plant_models.deploy.predictor import Predictor
from plant_models.errors import PlantModelsError
from plant_models.reasons import EXPLANATIONS, guesses

MAX_UPLOAD = "100mb"
_SHOWN_CLASSES = 3
_SECONDS_KEPT = 600


def open_page(
    predictor: Predictor,
    heatmap: Callable[[Path], np.ndarray] | None,
    title: str,
    notes: list[str],
    host: str,
    port: int,
) -> gr.Blocks:
    """Starts the server in the background. It keeps uploads for about ten minutes, and calls no other machine."""

    def diagnose(upload: dict[str, Any] | None) -> list[Any]:
        if not (upload and upload.get("path")):
            return _view("")
        path = Path(upload["path"])
        (answer,) = predictor.answers([path])
        if answer.status == "error":
            return _view("This file cannot be read", answer.photo.error.replace(str(path), path.name))
        classes = dict(zip(predictor.classes, answer.probabilities.tolist(), strict=True))
        if answer.status == "unsure":
            return _view("Not sure", f"{EXPLANATIONS[answer.reason]} {guesses(classes)}")
        return _view("", classes=classes, picture=heatmap(path) if heatmap else None)

    kept = (_SECONDS_KEPT // 10, _SECONDS_KEPT)
    with gr.Blocks(title="plant-models", analytics_enabled=False, delete_cache=kept) as page:
        gr.HTML(_message(title, " ".join(["Drop in or take a photo of one leaf.", *notes])))
        with gr.Row():
            camera = gr.WebcamOptions(mirror=False)
            photo = gr.Image(label="Photo", sources=["upload", "webcam"], webcam_options=camera, height=280)
            with gr.Column():
                outputs = [
                    gr.HTML(),
                    gr.Label(label="Diagnosis", num_top_classes=_SHOWN_CLASSES, visible=False),
                    gr.Image(label="Heatmap: bright places count most", format="png", visible=False, buttons=[]),
                ]
        # Not preprocessed, so that the file is read as every other photo is.
        photo.change(diagnose, photo, outputs, preprocess=False, api_visibility="private")
    theme = gr.themes.Base(primary_hue="green", font=["system-ui", "sans-serif"], font_mono=["monospace"])
    try:
        page.launch(
            server_name=host, server_port=port, share=False, ssr_mode=False, mcp_server=False, enable_monitoring=False,
            run_history=False, max_file_size=MAX_UPLOAD, theme=theme, footer_links=[], quiet=True, inline=False,
            prevent_thread_lock=True,
        )  # fmt: skip
    except OSError:
        raise PlantModelsError(f"Port {port} of {host} is in use, or cannot be opened. Try another --port.") from None
    return page


def _view(
    heading: str, text: str = "", classes: dict[str, float] | None = None, picture: np.ndarray | None = None
) -> list[Any]:
    return [
        gr.update(value=_message(heading, text), visible=bool(heading)),
        gr.update(value=classes, visible=classes is not None),
        gr.update(value=picture, visible=picture is not None),
    ]


def _message(heading: str, text: str) -> str:
    return f"<h2>{escape(heading)}</h2><p>{escape(text)}</p>"
