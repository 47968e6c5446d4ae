"""TensorFlow SavedModel: writing one, and running it with TensorFlow alone."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from plant_models import backend
from plant_models.data.cache import Arrays
from plant_models.settings import Preparation

FILES = ("saved_model.pb", "fingerprint.pb", "variables", "assets")


def write(model: Any, record: dict[str, Any], folder: Path) -> None:
    """The signatures are `prepared`, `classes`, `metadata` and, where preparing is only a resize, `photo`."""
    import keras
    import tensorflow as tf

    from plant_models.architectures.networks import inputs_for

    preparation = Preparation(**record["preparation"])

    def prepared(**arrays: Any) -> dict[str, Any]:
        probabilities = tf.nn.softmax(
            model(inputs_for(model, {name: tf.cast(x, tf.float32) for name, x in arrays.items()}))
        )
        return {
            "probabilities": probabilities,
            "label": tf.gather(record["classes"], tf.argmax(probabilities, axis=-1)),
        }

    def photo(image: Any) -> dict[str, Any]:
        batch = tf.reshape(image, tf.concat([[-1], tf.shape(image)[-3:]], axis=0))
        batch = tf.ensure_shape(batch, (None, None, None, 3))
        # As Pillow does it: across, then down, rounding halves up after each. A grey level can change a label.
        for size in ((tf.shape(batch)[1], preparation.size), (preparation.size, preparation.size)):
            batch = tf.floor(tf.image.resize(batch, size, antialias=True) + 0.5)
        return prepared(image=batch)

    def signature(function: Callable[..., Any], **specs: Any) -> Any:
        return tf.function(function, autograph=False).get_concrete_function(**specs)

    specs = {
        x.name: tf.TensorSpec(x.shape, tf.uint8 if x.name == "image" else tf.float32, x.name) for x in model.inputs
    }
    signatures = {
        "prepared": signature(prepared, **specs),
        "classes": signature(lambda: {"classes": tf.constant(record["classes"])}),
        "metadata": signature(lambda: {"json": tf.constant(json.dumps(record))}),
    }
    if preparation == Preparation(preparation.size):
        signatures["photo"] = signature(photo, image=tf.TensorSpec(None, tf.uint8, "image"))
    signatures["serving_default"] = signatures.get("photo", signatures["prepared"])

    # Only the variables are tracked, so that loading needs no Keras.
    holder = tf.Module()
    holder.weights = [variable.value for variable in keras.tree.flatten(model.variables)]
    tf.saved_model.save(holder, str(folder), signatures)


def load(folder: Path) -> Callable[[Arrays], np.ndarray]:
    backend.require_tensorflow("A SavedModel")
    import tensorflow as tf

    loaded = tf.saved_model.load(str(folder))

    def probabilities(batch: Arrays) -> np.ndarray:
        prepared = loaded.signatures["prepared"]
        names = prepared.structured_input_signature[1]
        return prepared(**{name: tf.constant(batch[name]) for name in names})["probabilities"].numpy()

    return probabilities
