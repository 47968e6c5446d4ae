"""DINOv2 (Oquab et al., 2023) from Keras's own layers, with the weights that Meta publishes."""

from collections.abc import Callable

import cv2
import keras
import numpy as np
from keras import layers

from plant_models.architectures.layers import Tensor, add_positions, scale_pixels, transformer_block
from plant_models.architectures.pretrained import published_tensors
from plant_models.errors import PlantModelsError
from plant_models.spec import Pretrained

PATCH = 14
_HEAD_SIZE = 64
WIDTHS = {"small": 384, "base": 768}
WEIGHTS = {
    "small": Pretrained("facebook/dinov2-small", "ed25f3a31f01632728cabb09d1542f84ab7b0056", "Apache 2.0"),
    "base": Pretrained("facebook/dinov2-base", "f9e44c814b77203eaa57a6bdbbd535f21ede1415", "Apache 2.0"),
}
_BLOCK_MODULES = (
    "norm1", "norm2", "attention.attention.query", "attention.attention.key", "attention.attention.value",
    "attention.output.dense", "mlp.fc1", "mlp.fc2",
)  # fmt: skip


def block_outputs(image: Tensor, size: str, blocks: int) -> list[Tensor]:
    """The tokens after each block: the class token, then the patches row by row."""
    if blocks > 12:
        raise PlantModelsError(f"DINOv2 has 12 blocks, not {blocks}. Choose fewer.")
    width = WIDTHS[size]
    x = layers.Conv2D(width, PATCH, strides=PATCH, name="vit_patches")(scale_pixels(image))
    x = layers.Reshape((x.shape[1] * x.shape[2], width), name="vit_tokens")(x)
    # The class token starts from nothing but its row of the position table.
    outputs = [add_positions(layers.ZeroPadding1D((1, 0), name="vit_class_token")(x), dtype=None)]
    for block in range(1, blocks + 1):
        outputs.append(transformer_block(outputs[-1], width // _HEAD_SIZE, _HEAD_SIZE, 4 * width, f"vit{block}", None))
    return outputs[1:]


def is_pretrained(layer: str) -> bool:
    return layer.startswith(("vit", "position_table"))


def load_weights(model: keras.Model, source: Pretrained, weights: str) -> None:
    blocks = sum(isinstance(layer, layers.MultiHeadAttention) for layer in model.layers)
    modules = [f"encoder.layer.{block}.{module}" for block in range(blocks) for module in _BLOCK_MODULES]
    names = [
        f"{module}.{part}"
        for module in ("embeddings.patch_embeddings.projection", *modules)
        for part in ("weight", "bias")
    ]
    names += [f"encoder.layer.{block}.layer_scale{number}.lambda1" for block in range(blocks) for number in (1, 2)]
    with published_tensors(source, weights, [*names, "embeddings.cls_token", "embeddings.position_embeddings"]) as read:
        kernel, bias = (read(f"embeddings.patch_embeddings.projection.{part}") for part in ("weight", "bias"))
        model.get_layer("vit_patches").set_weights([kernel.transpose(2, 3, 1, 0), bias])
        table = model.get_layer("position_table").embeddings
        (published,) = read("embeddings.position_embeddings")
        patches = _resized_positions(published[1:], round((table.shape[0] - 1) ** 0.5))
        table.assign(np.vstack([published[:1] + read("embeddings.cls_token")[0], patches]))
        for block in range(blocks):
            _load_block(model, f"vit{block + 1}", lambda name, block=block: read(f"encoder.layer.{block}.{name}"))  # type: ignore[misc]


def _load_block(model: keras.Model, name: str, read: Callable[[str], np.ndarray]) -> None:
    def fill(layer: keras.Layer, module: str, scale: np.ndarray | float = 1.0) -> None:
        for variable, part in zip(layer.weights, ("weight", "bias"), strict=True):
            variable.assign((read(f"{module}.{part}").T * scale).reshape(variable.shape))

    attention = model.get_layer(f"{name}_attention")
    for part in ("query", "key", "value"):
        fill(getattr(attention, f"{part}_dense"), f"attention.attention.{part}")
    for ours, theirs in (("norm1", "norm1"), ("norm2", "norm2"), ("mlp1", "mlp.fc1")):
        fill(model.get_layer(f"{name}_{ours}"), theirs)
    # LayerScale is a gain for each channel, so it folds into the layer before it.
    fill(attention.output_dense, "attention.output.dense", read("layer_scale1.lambda1"))
    fill(model.get_layer(f"{name}_mlp2"), "mlp.fc2", read("layer_scale2.lambda1"))


def _resized_positions(table: np.ndarray, side: int) -> np.ndarray:
    """OpenCV's bicubic kernel is PyTorch's."""
    published = round(len(table) ** 0.5)
    line = cv2.resize(np.eye(published, dtype=np.float32), (published, side), interpolation=cv2.INTER_CUBIC)
    grid = np.einsum("ir,jc,rcd->ijd", line, line, table.reshape(published, published, -1), optimize=True)
    return grid.reshape(side * side, -1)
