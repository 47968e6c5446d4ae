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
from plant_models.deploy import litert, litert_metadata, tf_clahe
from plant_models.deploy.formats import CARD, CLASSIFIER, RECORD
from plant_models.deploy.interface import OUTPUTS, in_order
from plant_models.deploy.keras_runtime import traced_on_pixels, weights_holder, with_copy
from plant_models.deploy.litert_graph import Graph
from plant_models.deploy.runtime import Runtime
from plant_models.errors import PlantModelsError
from plant_models.spec import ModelSpec

_LABEL_FILES = {"probabilities": "labels.txt", "doubts": "doubts.txt"}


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
    pack(convert_for_apps(model, answer, record), record, file)


def convert_for_apps(model: Any, answer: Runtime, record: dict[str, Any]) -> bytes:
    return convert(model, _as_classifier(answer, record) if record["format"] == CLASSIFIER else with_copy(answer))


def _as_classifier(answer: Runtime, record: dict[str, Any]) -> Runtime:
    """Those libraries only resize a photo, and refuse any output but scores in float."""

    def classify(batch: Any) -> dict[str, Any]:
        answers = answer({"image": tf_clahe.equalise(batch["image"][0])[None]} if record["applies_clahe"] else batch)
        holds = answers["reason"][:, None] == np.arange(1, len(record["reasons"]))
        return {"probabilities": answers["probabilities"], "doubts": backend.tf.cast(holds, "float32")}

    return classify


def pack(content: bytes, record: dict[str, Any], file: Path) -> None:
    """Writes a converted model with its outputs in order, its metadata, its labels, its record and its card."""
    graph = Graph(content)
    names = _order_outputs(graph)
    graph.add_metadata(litert_metadata.NAME, _metadata(names, record))
    file.write_bytes(graph.content())
    labels = {"probabilities": record["classes"], "doubts": [f"unsure: {reason}" for reason in record["reasons"][1:]]}
    # A zip after the model is LiteRT's own way to pack files with it.
    with zipfile.ZipFile(file, "a") as packed:
        for name in (name for name in names if name in labels):
            packed.writestr(_LABEL_FILES[name], "".join(f"{' '.join(label.splitlines())}\n" for label in labels[name]))
        packed.writestr(RECORD, json.dumps(record, indent=2))
        packed.writestr(CARD, record["model_card"])


def _order_outputs(graph: Graph) -> list[str]:
    """The converter sorts outputs by name, and calls their tensors by number. Returns the names in their new order."""
    (signature,) = graph.model.signatureDefs
    outputs = {output.name.decode(): output for output in signature.outputs}
    names = in_order(outputs)
    signature.outputs = [outputs[name] for name in names]
    graph.main.outputs = [output.tensorIndex for output in signature.outputs]
    for name in names:
        graph.main.tensors[outputs[name].tensorIndex].name = name
    return names


def _metadata(names: list[str], record: dict[str, Any]) -> bytes:
    steps = " ".join(["RGB in 0 to 255.", *record["input"]["steps"]])
    image = litert_metadata.image_tensor("prepared", steps, record["preparation"]["size"])
    outputs = [
        # Above the threshold, a library lists a doubt only for an unsure photo.
        litert_metadata.output_tensor(name, OUTPUTS[name], _LABEL_FILES.get(name), 0.5 if name == "doubts" else None)
        for name in names
    ]
    title = f"{record['model']} on {record['data']}"
    return litert_metadata.model_metadata(title, f"Diagnoses a leaf from its photo. See {CARD}.", image, outputs)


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
