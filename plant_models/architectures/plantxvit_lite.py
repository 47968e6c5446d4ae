"""PlantXViT-Lite: MobileNetV3-Large (Howard et al., 2019) up to stride 16, then two transformer blocks."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import keras
import numpy as np
from keras import layers, ops

from plant_models.architectures.architecture import TUNED, Architecture, Weights
from plant_models.architectures.layers import (
    Tensor,
    attention_layers,
    logits_of,
    pool_tokens,
    scale_pixels,
    transformer_block,
)
from plant_models.architectures.pretrained import timm_backbone
from plant_models.settings import Settings
from plant_models.spec import EMBEDDING_LAYER, ModelSpec, Pretrained


class _Block(NamedTuple):
    kernel: int
    expanded: int
    filters: int
    stride: int
    activation: str
    squeezed: int = 0


# By timm's stage and place in it, counted from 0.
_BLOCKS = {
    "0.0": _Block(3, 16, 16, 1, "relu"),
    "1.0": _Block(3, 64, 24, 2, "relu"),
    "1.1": _Block(3, 72, 24, 1, "relu"),
    "2.0": _Block(5, 72, 40, 2, "relu", 24),
    "2.1": _Block(5, 120, 40, 1, "relu", 32),
    "2.2": _Block(5, 120, 40, 1, "relu", 32),
    "3.0": _Block(3, 240, 80, 2, "hard_silu"),
    "3.1": _Block(3, 200, 80, 1, "hard_silu"),
    "3.2": _Block(3, 184, 80, 1, "hard_silu"),
    "3.3": _Block(3, 184, 80, 1, "hard_silu"),
    "4.0": _Block(3, 480, 112, 1, "hard_silu", 120),
    "4.1": _Block(3, 672, 112, 1, "hard_silu", 168),
}
_NORM_EPSILON = 1e-5


def _name(place: str) -> str:
    return f"block{place.replace('.', '_')}"


def _timm_modules(place: str, block: _Block) -> dict[str, str]:
    parts = {"expand": "conv_pw bn1", "depthwise": "conv_dw bn2", "project": "conv_pwl bn3"}
    if place == "0.0":
        parts = {"depthwise": "conv_dw bn1", "project": "conv_pw bn2"}
    if block.squeezed:
        parts |= {"squeeze": "se.conv_reduce", "excite": "se.conv_expand"}
    return {
        f"{_name(place)}_{ours}": " ".join(f"blocks.{place}.{module}" for module in theirs.split())
        for ours, theirs in parts.items()
    }


TIMM_MODULES = {"stem": "conv_stem bn1"} | {
    name: module for place, block in _BLOCKS.items() for name, module in _timm_modules(place, block).items()
}


@keras.saving.register_keras_serializable("plant_models")
class NormedConv(layers.Layer):
    """A convolution and a batch norm that keeps ImageNet's statistics. Without `filters` it is depthwise.

    The norm is applied to the kernel and not to the much larger feature map, so it costs nothing.
    """

    def __init__(self, filters: int | None, size: int, stride: int, activation: str | None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.filters, self.size, self.stride = filters, size, stride
        self.activation = keras.activations.get(activation)

    def build(self, input_shape: tuple[int, ...]) -> None:
        def add(name: str, shape: tuple[int, ...], start: Any, trainable: bool = True) -> keras.Variable:
            return self.add_weight(name=name, shape=shape, initializer=start, trainable=trainable, autocast=False)

        channels = (self.filters or input_shape[-1],)
        start = keras.initializers.VarianceScaling(1.0 if self.filters else input_shape[-1])
        self.kernel = add("kernel", (self.size, self.size, input_shape[-1], self.filters or 1), start)
        self.gamma, self.beta = add("gamma", channels, "ones"), add("beta", channels, "zeros")
        self.mean = add("moving_mean", channels, "zeros", trainable=False)
        self.variance = add("moving_variance", channels, "ones", trainable=False)

    def folded(self) -> tuple[Tensor, Tensor]:
        """The kernel and bias of one plain convolution that computes the same."""
        gain = self.gamma * ops.rsqrt(self.variance + _NORM_EPSILON)
        # Keras pads a strided convolution after the picture, and PyTorch before it. With its kernels turned
        # upside down, the network is exactly timm's on the upside-down photo, and needs no padding layers.
        kernel = ops.flip(self.kernel, (0, 1)) if self.size > 1 else self.kernel
        return kernel * (gain if self.filters else gain[:, None]), self.beta - self.mean * gain

    def call(self, x: Tensor) -> Tensor:
        kernel, bias = (ops.cast(weight, self.compute_dtype) for weight in self.folded())
        convolve = ops.conv if self.filters else ops.depthwise_conv
        return self.activation(convolve(x, kernel, self.stride, "same") + bias)


def _plain_conv(filters: int | None, size: int, stride: int, activation: str | None, name: str) -> keras.Layer:
    options = {"strides": stride, "padding": "same", "activation": activation, "name": name}
    return layers.Conv2D(filters, size, **options) if filters else layers.DepthwiseConv2D(size, **options)


def fold_batch_norms(trained: keras.Model, settings: Settings) -> keras.Model:
    """The same function from Keras's own convolutions."""
    folded = replace(PLANTXVIT_LITE, build=partial(plantxvit_lite, conv=_plain_conv))
    model = folded.network(settings, trained.output.shape[-1])
    for layer in trained.layers:
        if layer.weights:
            weights = layer.folded() if isinstance(layer, NormedConv) else layer.weights
            model.get_layer(layer.name).set_weights([ops.convert_to_numpy(weight) for weight in weights])
    return model


def _unfold_batch_norms(kept: Weights, network: keras.Model, photos: Any) -> list[list[np.ndarray]]:
    """Each kernel gets the size that it starts with, for which the learning rate was chosen."""
    weights = dict(kept)
    for layer in (layer for layer in network.layers if isinstance(layer, NormedConv)):
        (folded, bias), (start, _, _, mean, variance) = kept[layer.name], layer.get_weights()
        axes = (0, 1, 2) if layer.filters else (0, 1, 3)
        after, before = (np.sqrt((kernel**2).sum(axes, keepdims=True)) + 1e-6 for kernel in (folded, start))
        gain = (after / before).ravel()
        gamma = gain * np.sqrt(variance + _NORM_EPSILON)
        weights[layer.name] = [np.flip(folded, (0, 1)) * before / after, gamma, bias + mean * gain, mean, variance]
    return list(weights.values())


def plantxvit_lite(
    class_count: int,
    image_size: int = 224,
    blocks: int = 2,
    width: int = 64,
    heads: int = 2,
    conv: Callable[..., keras.Layer] = NormedConv,
) -> keras.Model:
    """`blocks` transformer blocks, whose `heads` share tokens of `width` values."""
    image = keras.Input((image_size, image_size, 3), name="image")
    x = conv(16, 3, 2, "hard_silu", name="stem")(scale_pixels(image))
    for place, block in _BLOCKS.items():
        x = _inverted_residual(x, conv, block, _name(place))
    # No position table: a lesion means the same anywhere on the leaf.
    x = layers.Reshape((-1, x.shape[-1]), name="cells")(x)
    x = layers.LayerNormalization(epsilon=1e-6, name="cell_norm", dtype="float32")(x)
    x = layers.Dense(width, name="tokens", dtype="float32")(x)
    for number in range(1, blocks + 1):
        x = transformer_block(x, heads, max(width // heads, 1), 2 * width, name=f"transformer{number}", dtype="float32")
    return keras.Model(image, logits_of(pool_tokens(x), class_count), name="plantxvit_lite")


def _inverted_residual(x: Tensor, conv: Callable[..., keras.Layer], block: _Block, name: str) -> Tensor:
    y = x
    if block.expanded != x.shape[-1]:
        y = conv(block.expanded, 1, 1, block.activation, name=f"{name}_expand")(y)
    y = conv(None, block.kernel, block.stride, block.activation, name=f"{name}_depthwise")(y)
    if block.squeezed:
        gate = layers.GlobalAveragePooling2D(keepdims=True, name=f"{name}_mean")(y)
        gate = layers.Conv2D(block.squeezed, 1, activation="relu", name=f"{name}_squeeze")(gate)
        gate = layers.Conv2D(block.expanded, 1, activation="hard_sigmoid", name=f"{name}_excite")(gate)
        y = layers.Multiply(name=f"{name}_gate")([y, gate])
    y = conv(block.filters, 1, 1, None, name=f"{name}_project")(y)
    return layers.Add(name=f"{name}_add")([x, y]) if y.shape == x.shape else y


def _describe(model: keras.Model, settings: Settings) -> ModelSpec:
    return ModelSpec(
        heatmap_layer="block4_1_add",
        ood_layers=("block2_2_add", "block4_1_add", EMBEDDING_LAYER),
        default_method="lrp-epsilon-gamma-box",
        attention_kind="rollout",
        attention_layers=attention_layers(model),
    )


_WEIGHTS = Pretrained("timm/mobilenetv3_large_100.ra_in1k", "96f46a1c52932f27492dff66c72378eb99b443a7", "Apache 2.0")
_TUNED = TUNED | {
    "learning_rate": 1e-3,
    "backbone_lr_multiplier": 0.3,
    "batch_size": 16,
    "augmentation": "field",
    "min_steps": 30,
}
PLANTXVIT_LITE: Architecture = Architecture(
    build=plantxvit_lite,
    describe=_describe,
    backbone=timm_backbone(_WEIGHTS, TIMM_MODULES),
    reparameterise=fold_batch_norms,
    restore=_unfold_batch_norms,
    recipes={
        # On a CPU, depthwise convolutions are slower in bfloat16.
        "quick": _TUNED | {"epochs": 12, "frozen_through": "block2_2_add", "precision": "float32"},
        "full": _TUNED | {"epochs": 40},
    },
)
