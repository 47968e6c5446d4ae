"""LiteRT's standard metadata, from which image-classifier libraries learn a model's input and its labels.

The package that writes it, tflite-support, does not install beside today's TensorFlow. So the few tables that we need
are written here: each is a dict by the place of its fields in `metadata_schema.fbs`.
"""

from typing import Any

import flatbuffers
import numpy as np

NAME = "TFLITE_METADATA"
Table = dict[int, Any]

# The schema's enumerations and unions.
_RGB = np.uint8(1)
_AXIS_LABELS = np.uint8(2)
_FEATURE_PROPERTIES, _IMAGE_PROPERTIES = np.uint8(1), np.uint8(2)
_NORMALISATION, _THRESHOLD = np.uint8(1), np.uint8(3)


def image_tensor(name: str, description: str, size: int) -> Table:
    image = {0: _RGB, 1: {0: np.uint32(size), 1: np.uint32(size)}}
    # The network scales its pixels itself.
    unchanged = {0: _NORMALISATION, 1: {0: np.zeros(1, np.float32), 1: np.ones(1, np.float32)}}
    stats = {0: np.full(1, 255, np.float32), 1: np.zeros(1, np.float32)}
    return {0: name, 1: description, 3: {0: _IMAGE_PROPERTIES, 1: image}, 4: [unchanged], 5: stats}


def output_tensor(name: str, description: str, label_file: str | None, least_shown: float | None) -> Table:
    tensor: Table = {0: name, 1: description, 3: {0: _FEATURE_PROPERTIES, 1: {}}}
    if least_shown:
        tensor[4] = [{0: _THRESHOLD, 1: {0: np.float32(least_shown)}}]
    if label_file:
        tensor[6] = [{0: label_file, 2: _AXIS_LABELS}]
    return tensor


def model_metadata(name: str, description: str, image: Table, outputs: list[Table]) -> bytes:
    builder = flatbuffers.Builder()
    oldest_parser = "1.0.0"
    model = {0: name, 1: description, 3: [{2: [image], 3: outputs}], 7: oldest_parser}
    builder.Finish(_write(builder, model), file_identifier=b"M001")
    return bytes(builder.Output())


def _write(builder: Any, value: Table | list[Table] | np.ndarray | str) -> int:
    """Returns its offset. A flatbuffer is built from its leaves up."""
    if isinstance(value, str):
        return builder.CreateString(value)
    if isinstance(value, np.ndarray):
        return builder.CreateNumpyVector(value)
    if isinstance(value, list):
        tables = [_write(builder, table) for table in value]
        builder.StartVector(4, len(tables), 4)
        for table in reversed(tables):
            builder.PrependUOffsetTRelative(table)
        return builder.EndVector()
    scalars = {np.uint8: builder.PrependUint8, np.uint32: builder.PrependUint32, np.float32: builder.PrependFloat32}
    offsets = {place: _write(builder, field) for place, field in value.items() if type(field) not in scalars}
    builder.StartObject(max(value, default=0) + 1)
    for place, field in value.items():
        if place in offsets:
            builder.PrependUOffsetTRelative(offsets[place])
        else:
            scalars[type(field)](field.item())
        builder.Slot(place)
    return builder.EndObject()
