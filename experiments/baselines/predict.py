"""`predict` or `evaluate` on a folder of photos: ACTION MODEL FOLDER."""

import keras

from experiments.baselines.common import photos_in, timed
from plant_models.data.batches import without_autotuning


def answer(action: str, file: str, folder: str) -> None:
    model = keras.saving.load_model(file)
    model.compile(loss=keras.losses.SparseCategoricalCrossentropy(from_logits=True), metrics=["accuracy"])
    getattr(model, action)(without_autotuning(photos_in(folder, shuffle=False)), verbose=0)


if __name__ == "__main__":
    timed(answer)
