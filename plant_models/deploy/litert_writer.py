"""Converting a network to LiteRT."""

import json
import re
import zipfile
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from plant_models import backend
from plant_models.architectures.networks import with_features
from plant_models.console import held_output
from plant_models.deploy import litert
from plant_models.deploy.formats import CARD, RECORD
from plant_models.deploy.keras_runtime import traced_on_pixels, weights_holder
from plant_models.deploy.quantisation import with_8_bit_weights
from plant_models.deploy.runtime import Runtime
from plant_models.errors import PlantModelsError
from plant_models.spec import ModelSpec


def convert(model: Any, function: Runtime) -> bytes:
    # One photo at a time: with fixed shapes, the fast kernels take the whole network.
    traced = traced_on_pixels(model, function, photos=1).get_concrete_function()
    converter = backend.tf.lite.TFLiteConverter.from_concrete_functions([traced], weights_holder(model))
    with held_output():
        try:
            return converter.convert()
        except Exception as error:  # caught in here, so that the converter's pages of output stay held
            lacking = re.search(r"TF Select ops: (.*)", str(error))
            reason = f"it lacks {lacking[1]}" if lacking else str(error)[:300]
    raise PlantModelsError(f"LiteRT cannot run this network ({reason}). Export it with --format savedmodel.")


def write(model: Any, answer: Runtime, record: dict[str, Any], file: Path) -> None:
    content = convert(model, answer)
    file.write_bytes(with_8_bit_weights(content) if record["quantised"] else content)
    # A zip after the model is LiteRT's own way to pack files with it.
    with zipfile.ZipFile(file, "a") as packed:
        packed.writestr(RECORD, json.dumps(record, indent=2))
        packed.writestr(CARD, record["model_card"])


def write_copy(model: Any, spec: ModelSpec, file: Path) -> None:
    """The network alone. An empty file records that LiteRT cannot run it, or gives other numbers than Keras."""
    network = with_features(model, spec)
    probe = {"image": np.random.default_rng(0).integers(0, 256, (1, *model.input.shape[1:]), np.uint8)}
    expected = network(probe)
    with suppress(Exception):  # the converter and the runtime each have their own kinds for a layer that they lack
        file.write_bytes(convert(model, network))
        actual = litert.load(file)(probe)
        if all(np.allclose(actual[name], expected[name], rtol=1e-3, atol=1e-3) for name in expected):
            return
    file.write_bytes(b"")
