"""TensorFlow SavedModel: writing one, and running it with TensorFlow alone."""

import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from plant_models import backend
from plant_models.data.cache import Arrays
from plant_models.data.preprocessing import decoding_size
from plant_models.deploy import tf_clahe, tf_photos
from plant_models.deploy.formats import CARD, RECORD
from plant_models.deploy.keras_runtime import weights_holder
from plant_models.deploy.runtime import Runtime
from plant_models.errors import PlantModelsError, some
from plant_models.files import write_json, write_text
from plant_models.inputs import IMAGE, Preprocessing
from plant_models.tasks import Task, task_of

backend.require_tensorflow("A SavedModel")
tf = backend.tf

# The operations with effects that a network needs. None reaches a file, the network or Python.
_HARMLESS = {
    "VarHandleOp", "VarIsInitializedOp", "ReadVariableOp", "AssignVariableOp", "DisableCopyOnRead", "ResourceGather",
    "StatefulPartitionedCall", "RestoreV2", "Assert", "If", "Case", "While",
}  # fmt: skip
_SAVING = {"SaveV2", "MergeV2Checkpoints"}
_UNMARKED = r"PyFunc|ReadFile|MatchingFiles|ImmutableConst|Dataset|Debug|XlaCallModule"


def write(model: Any, answer: Runtime, record: dict[str, Any], folder: Path) -> None:
    """The signatures are `prepared`, `classes`, `metadata` and, for an image model, `photo` and `encoded`."""
    preprocessing, task = Preprocessing(**record["preparation"]), task_of(record["classes"], record["task"])

    # A function of its own, so that the network is traced once for all signatures.
    @tf.function(autograph=False)
    def labelled(arrays: dict[str, Any]) -> dict[str, Any]:
        answers = answer(arrays)
        return answers | {"label": labels_of(task, answers["probabilities"])}

    def prepared(**arrays: Any) -> dict[str, Any]:
        return labelled({name: tf.cast(array, tf.float32) for name, array in arrays.items()})

    def resized(batch: Any) -> dict[str, Any]:
        return prepared(image=tf.map_fn(tf_clahe.equalise, batch) if preprocessing.clahe else batch)

    def photo(image: Any) -> dict[str, Any]:
        batch = tf.reshape(image, tf.concat([[-1], tf.shape(image)[-3:]], axis=0))
        return resized(tf_photos.resize(tf.ensure_shape(batch, (None, None, None, 3)), preprocessing.size))

    def read(content: Any) -> Any:
        return tf_photos.resize(tf_photos.decode_photo(content, decoding_size(preprocessing)), preprocessing.size)

    def encoded(image_bytes: Any) -> dict[str, Any]:
        return resized(tf.map_fn(read, image_bytes, fn_output_signature=tf.float32))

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
    if preprocessing.kind is IMAGE:
        signatures["photo"] = signature(photo, image=tf.TensorSpec(None, tf.uint8, "image"))
        signatures["encoded"] = signature(encoded, image_bytes=tf.TensorSpec([None], tf.string, "image_bytes"))
    # A CLAHE model's clients send this signature prepared pictures, which must not be equalised twice.
    signatures["serving_default"] = signatures[
        "photo" if preprocessing == Preprocessing(preprocessing.size) else "prepared"
    ]

    tf.saved_model.save(weights_holder(model), str(folder), signatures)
    write_json(folder / RECORD, record)
    write_text(folder / CARD, record["model_card"])


def labels_of(task: Task, probabilities: Any) -> Any:
    """`task.decode` as TensorFlow operations."""
    names = sorted(task.classes, key=lambda name: (name.casefold(), name))
    chosen = tf.gather(task.chosen(probabilities, backend.keras.ops), list(map(task.classes.index, names)), axis=-1)
    parts = tf.where(chosen, [f"+{name}" for name in names], "")
    return tf.strings.regex_replace(tf.strings.reduce_join(parts, axis=-1), r"^\+", "")


def read_record(folder: Path) -> bytes:
    return (folder / RECORD).read_bytes()


def load(folder: Path) -> Runtime:
    if effects := _effects(folder):
        raise PlantModelsError(
            f"{folder} does more than compute ({some(effects)}), so it is not loaded. Export it again."
        )
    loaded = tf.saved_model.load(str(folder))

    def answer(batch: Any) -> Arrays:
        prepared = loaded.signatures["prepared"]
        outputs = prepared(**{name: tf.constant(batch[name]) for name in prepared.structured_input_signature[1]})
        return {name: output.numpy() for name, output in outputs.items()}

    return answer


def _effects(folder: Path) -> list[str]:
    """A SavedModel is a program. These are its operations that could touch anything but its own weights."""
    from tensorflow.core.protobuf.saved_model_pb2 import SavedModel
    from tensorflow.python.framework import op_def_registry

    (graph,) = SavedModel.FromString((folder / "saved_model.pb").read_bytes()).meta_graphs
    functions = {function.signature.name: function.node_def for function in graph.graph_def.library.function}
    nodes = [node for body in functions.values() for node in body]
    callable_names = {
        *graph.object_graph_def.concrete_functions,
        *(node.op for node in nodes),
        *(f.name for node in nodes for value in node.attr.values() for f in (value.func, *value.list.func)),
    }
    # Every SavedModel has a function that saves its weights, which is safe while nothing can call it.
    used = {
        node.op for name, body in functions.items() for node in body if name in callable_names or node.op not in _SAVING
    }
    used |= {node.op for node in graph.graph_def.node}
    if not graph.HasField("object_graph_def"):
        used |= _SAVING  # the older layout runs its main graph, which can call anything
    known = {name: op_def_registry.get(name) for name in used - _HARMLESS - functions.keys()}
    # TensorFlow marks neither reading a file nor a "stateless" call to Python as an effect.
    return sorted(name for name, op in known.items() if not op or op.is_stateful or re.search(_UNMARKED, name))
