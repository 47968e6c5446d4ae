"""PlantXViT (Thakur, Khanna, Sheorey and Ojha, arXiv 2207.07919)."""

from dataclasses import replace

import keras
import numpy as np
from keras import layers

from plant_models.architectures import vgg16
from plant_models.architectures.layers import (
    PositionEmbedding,
    Tensor,
    logits_of,
    pool_tokens,
    scale_pixels,
    transformer_block,
)
from plant_models.settings import Settings

TIMM_MODULES = {name: module for name, module in vgg16.TIMM_MODULES.items() if name.startswith(("block1", "block2"))}

_WIDTH = 16
_BRANCHES = {
    "inception_a": [(1, 1)],
    "inception_b": [(1, 1), (3, 1), (1, 3)],
    "inception_c": [(1, 1), (3, 1), (1, 3), (3, 1), (1, 3)],
}
# Brings the pretrained stem's output to about unit size.
_STEM_SCALE = 0.35


def plantxvit(settings: Settings, class_count: int) -> keras.Model:
    """Two VGG16 blocks, an inception block, patches, and four transformer blocks.

    With `settings.tied_patches` it is built in the form that our recipes train: a patch is averaged and
    batch-normalised before its projection. `as_published` turns that into the paper's form.
    """
    assert settings.patch_size
    patch, tied = settings.patch_size, settings.tied_patches
    # Crops have fewer tokens than whole photos, and no fixed place to learn a position for.
    size = None if tied and settings.augmentation == "crops" else settings.image_size
    # Tokens of width 16 are too small for half precision to pay.
    token_dtype = "float32"

    image = keras.Input((size, size, 3), name="image")
    x = vgg16.vgg_block(vgg16.vgg_block(scale_pixels(image), 1), 2)
    if tied:
        x = layers.Rescaling(_STEM_SCALE, name="stem_scale")(x)
        pooled = [
            layers.AveragePooling2D(patch, name=f"patch_mean{number}")(branch)
            for number, branch in enumerate(_inception_branches(x, "he_normal"), 1)
        ]
        x = layers.Concatenate(name="patch_means")(pooled)
        x = layers.BatchNormalization(momentum=0.9, name="patch_norm", dtype=token_dtype)(x)
        x = layers.Dense(_WIDTH, name="patch_projection", dtype=token_dtype)(x)
    else:
        x = layers.Concatenate(name="inception")(_inception_branches(x, "glorot_uniform"))
        x = layers.Conv2D(_WIDTH, patch, strides=patch, name="patches")(x)
    x = layers.Reshape((-1, _WIDTH), name="tokens", dtype=token_dtype)(x)
    if size:
        x = PositionEmbedding(name="positions", dtype=token_dtype)(x)
    for block in range(1, 5):
        x = transformer_block(x, heads=4, key_size=16, mlp_size=32, name=f"transformer{block}", dtype=token_dtype)
    return keras.Model(image, logits_of(pool_tokens(x), class_count), name="plantxvit")


def _inception_branches(x: Tensor, initializer: str) -> list[Tensor]:
    def convolve(x: Tensor, name: str, kernels: list[tuple[int, int]]) -> Tensor:
        for number, kernel in enumerate(kernels, 1):
            options = {"activation": "relu", "kernel_initializer": initializer, "name": f"{name}{number}"}
            x = layers.Conv2D(128, kernel, padding="same", **options)(x)
        return x

    pooled = layers.MaxPooling2D(3, strides=1, padding="same", name="inception_pool")(x)
    return [*(convolve(x, *branch) for branch in _BRANCHES.items()), convolve(pooled, "inception_d", [(1, 1)])]


def as_published(trained: keras.Model, settings: Settings) -> keras.Model:
    """The paper's network, with weights that compute the same function as `trained`."""
    if not settings.tied_patches:
        return trained
    model = plantxvit(replace(settings, tied_patches=False), trained.output.shape[-1])
    learned = {layer.name: layer.get_weights() for layer in trained.layers}

    gamma, beta, mean, variance = learned["patch_norm"]
    projection, bias = learned["patch_projection"]
    gain = gamma / np.sqrt(variance + trained.get_layer("patch_norm").epsilon)
    shape = model.get_layer("patches").kernel.shape
    kernel = np.broadcast_to(gain[:, None] * projection / (shape[0] * shape[1]), shape)
    learned["patches"] = [kernel, bias + (beta - mean * gain) @ projection]
    for branch in "abcd":
        learned[f"inception_{branch}1"][0] = learned[f"inception_{branch}1"][0] * _STEM_SCALE
    learned.setdefault("positions", [np.zeros(model.get_layer("positions").table.shape)])

    for layer in model.layers:
        if layer.weights:
            layer.set_weights(learned[layer.name])
    return model
