"""`model.predict` on a folder of photos: MODEL FOLDER."""

import keras
import tensorflow as tf

from experiments.baselines.common import photos_in, timed


def predict(file: str, folder: str) -> None:
    options = tf.data.Options()
    options.autotune.enabled = False  # it would add a wait at the end of the pass
    keras.saving.load_model(file).predict(photos_in(folder, shuffle=False).with_options(options), verbose=0)


if __name__ == "__main__":
    timed(predict)
