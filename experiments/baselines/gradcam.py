"""A heatmap PNG for each photo, by tf-explain: MODEL LAYER FOLDER OUT."""

import keras
from tf_explain.core import GradCAM

from experiments.baselines.common import photos_in, timed


def explain(file: str, layer: str, folder: str, out: str) -> None:
    logits = keras.saving.load_model(file)
    # tf-explain expects probabilities.
    model = keras.Model(logits.input, keras.ops.softmax(logits.output))
    for number, pixels in enumerate(photos_in(folder, labels=None, batch_size=1).as_numpy_iterator()):
        target = int(model.predict_on_batch(pixels).argmax())
        picture = GradCAM().explain((pixels, None), model, target, layer, use_guided_grads=False)
        GradCAM().save(picture, out, f"{number}.png")


if __name__ == "__main__":
    timed(explain)
