"""A heatmap PNG for each photo, by tf-explain or lime with our sample counts: METHOD MODEL LAYER FOLDER OUT [LIME]."""

import sys
from typing import Any

import keras
import numpy as np
from tf_explain import core

from experiments.baselines.common import photos_in, timed


def _lime(model: keras.Model, pixels: np.ndarray, target: int) -> np.ndarray:
    from lime.lime_image import LimeImageExplainer
    from skimage.segmentation import slic

    found = LimeImageExplainer().explain_instance(
        pixels, model.predict_on_batch, (target,), 128, None, num_samples=200, segmentation_fn=lambda x: slic(x, 50) - 1
    )
    return found.get_image_and_mask(target, positive_only=False)[0].astype(np.uint8)


def explain(method: str, file: str, layer: str, folder: str, out: str, lime_folder: str = "") -> None:
    sys.path.append(lime_folder)
    logits = keras.saving.load_model(file)
    # tf-explain expects probabilities.
    model = keras.Model(logits.input, keras.ops.softmax(logits.output))
    explainers: dict[str, Any] = {
        "GradCAM": lambda *given: core.GradCAM().explain(*given, layer, use_guided_grads=False),
        "GradientsInputs": core.GradientsInputs().explain,
        "SmoothGrad": lambda *given: core.SmoothGrad().explain(*given, num_samples=8),
        "IntegratedGradients": lambda *given: core.IntegratedGradients().explain(*given, n_steps=20),
        "OcclusionSensitivity": lambda *given: core.OcclusionSensitivity().explain(*given, patch_size=19),
        "lime": lambda data, model, target: _lime(model, data[0][0], target),
    }
    for number, pixels in enumerate(photos_in(folder, labels=None, batch_size=1).as_numpy_iterator()):
        picture = explainers[method]((pixels, None), model, int(model.predict_on_batch(pixels).argmax()))
        core.GradCAM().save(picture, out, f"{number}.png")


if __name__ == "__main__":
    timed(explain)
