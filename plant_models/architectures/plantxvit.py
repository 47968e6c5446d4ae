"""PlantXViT (Thakur, Khanna, Sheorey and Ojha, arXiv 2207.07919)."""

from dataclasses import replace
from typing import Any

import keras
import numpy as np
from keras import layers

from plant_models.architectures import vgg16
from plant_models.architectures.architecture import TUNED, Architecture, Weights
from plant_models.architectures.layers import (
    Tensor,
    add_positions,
    attention_layers,
    logits_of,
    pool_tokens,
    scale_pixels,
    transformer_block,
)
from plant_models.architectures.pretrained import timm_backbone
from plant_models.errors import PlantModelsError
from plant_models.settings import Settings
from plant_models.spec import EMBEDDING_LAYER, ModelSpec

TIMM_MODULES = {name: module for name, module in vgg16.TIMM_MODULES.items() if name.startswith(("block1", "block2"))}

_STEM_STRIDE = 4
# Pairs of tokens in one step. Patch size 1 then needs about 2.5 GB for attention.
_MAX_TOKEN_PAIRS = 40_000_000
_BRANCHES = {
    "inception_a": [(1, 1)],
    "inception_b": [(1, 1), (3, 1), (1, 3)],
    "inception_c": [(1, 1), (3, 1), (1, 3), (3, 1), (1, 3)],
}
# Brings the pretrained stem's output to about unit size.
_STEM_SCALE = 0.35


def plantxvit(
    class_count: int,
    image_size: int = 224,
    patch_size: int = 5,
    blocks: int = 4,
    width: int = 16,
    heads: int = 4,
    tied_patches: bool = False,
    positions: bool = True,
) -> keras.Model:
    """Two VGG16 blocks, an inception block, patches, and transformer blocks. The defaults are the paper's network.

    Args:
        width: The values in a token. Each head's keys are as wide, and the MLP twice as wide.
        tied_patches: The form that our recipes train: a patch is averaged and batch-normalised before its projection.
        positions: Without them it takes pictures of any size, such as crops.
    """
    size = image_size if positions else None
    # Tokens of width 16 are too small for half precision to pay.
    token_dtype = "float32"

    image = keras.Input((size, size, 3), name="image")
    x = vgg16.vgg_block(vgg16.vgg_block(scale_pixels(image), 1), 2)
    if tied_patches:
        x = layers.Rescaling(_STEM_SCALE, name="stem_scale")(x)
        pooled = [
            layers.AveragePooling2D(patch_size, name=f"patch_mean{number}")(branch)
            for number, branch in enumerate(_inception_branches(x, "he_normal"), 1)
        ]
        x = layers.Concatenate(name="patch_means")(pooled)
        x = layers.BatchNormalization(momentum=0.9, name="patch_norm", dtype=token_dtype)(x)
        x = layers.Dense(width, name="patch_projection", dtype=token_dtype)(x)
    else:
        x = layers.Concatenate(name="inception")(_inception_branches(x, "glorot_uniform"))
        x = layers.Conv2D(width, patch_size, strides=patch_size, name="patches")(x)
    x = layers.Reshape((-1, width), name="tokens", dtype=token_dtype)(x)
    if positions:
        x = add_positions(x, token_dtype)
    for block in range(1, blocks + 1):
        x = transformer_block(
            x, heads, key_size=width, mlp_size=2 * width, name=f"transformer{block}", dtype=token_dtype
        )
    return keras.Model(image, logits_of(pool_tokens(x), class_count), name="plantxvit")


def _inception_branches(x: Tensor, initializer: str) -> list[Tensor]:
    def convolve(x: Tensor, name: str, kernels: list[tuple[int, int]]) -> Tensor:
        for number, kernel in enumerate(kernels, 1):
            options = {"activation": "relu", "kernel_initializer": initializer, "name": f"{name}{number}"}
            x = layers.Conv2D(128, kernel, padding="same", **options)(x)
        return x

    pooled = layers.MaxPooling2D(3, strides=1, padding="same", name="inception_pool")(x)
    return [*(convolve(x, *branch) for branch in _BRANCHES.items()), convolve(pooled, "inception_d", [(1, 1)])]


def reparameterise(trained: keras.Model, settings: Settings) -> keras.Model:
    """The paper's network, with weights that compute the same function as `trained`."""
    published = replace(settings, tied_patches=False, positions=True)
    if settings == published:
        return trained
    model = PLANTXVIT.network(published, trained.output.shape[-1])
    learned = {layer.name: layer.get_weights() for layer in trained.layers}
    learned.setdefault("position_table", [np.zeros(model.get_layer("position_table").embeddings.shape)])
    if settings.tied_patches:
        _untie_patches(learned, trained.get_layer("patch_norm").epsilon, model.get_layer("patches").kernel.shape)
    for layer in model.layers:
        if layer.weights:
            layer.set_weights(learned[layer.name])
    return model


def _untie_patches(learned: Weights, epsilon: float, shape: tuple[int, ...]) -> None:
    gamma, beta, mean, variance = learned["patch_norm"]
    projection, bias = learned["patch_projection"]
    gain = gamma / np.sqrt(variance + epsilon)
    kernel = np.broadcast_to(gain[:, None] * projection / (shape[0] * shape[1]), shape)
    learned["patches"] = [kernel, bias + (beta - mean * gain) @ projection]
    for branch in "abcd":
        learned[f"inception_{branch}1"][0] = learned[f"inception_{branch}1"][0] * _STEM_SCALE


def _tie_patches(kept: Weights, network: keras.Model, photos: np.ndarray) -> list[list[np.ndarray]]:
    """The reverse of `_untie_patches`, with a norm that suits `photos`."""
    if not any(layer.name == "patch_norm" for layer in network.layers):
        return list(kept.values())
    weights = dict(kept)
    for name in (f"inception_{branch}1" for branch in "abcd"):
        weights[name] = [kept[name][0] / _STEM_SCALE, kept[name][1]]
    stem = keras.Model(network.input, network.get_layer("patch_means").output)
    for layer in (layer for layer in stem.layers if layer.weights):
        layer.set_weights(weights[layer.name])
    means = keras.ops.convert_to_numpy(keras.ops.cast(stem(photos), "float32"))
    mean, variance = means.mean(axis=(0, 1, 2)), means.var(axis=(0, 1, 2))
    projection, bias = kept["patches"][0].sum(axis=(0, 1)), kept["patches"][1]
    deviation = np.sqrt(variance + network.get_layer("patch_norm").epsilon)
    weights["patch_norm"] = [np.ones_like(mean), np.zeros_like(mean), mean, variance]
    weights["patch_projection"] = [deviation[:, None] * projection, bias + mean @ projection]
    return [weights.get(layer.name, layer.get_weights()) for layer in network.layers if layer.weights]


def _adjust(settings: Settings) -> dict[str, Any]:
    assert settings.patch_size
    tokens = (settings.image_size // _STEM_STRIDE // settings.patch_size) ** 2
    if tokens == 0:
        raise PlantModelsError(
            f"No patch of size {settings.patch_size} fits in a photo of {settings.image_size} pixels. "
            "Raise --image-size or lower --patch-size."
        )
    batch = settings.batch_size
    fitting = (n for n in range(1, batch) if batch % n == 0 and tokens**2 * batch <= _MAX_TOKEN_PAIRS * n)
    # Crops have fewer tokens than whole photos, and no fixed place to learn a position for.
    crops = settings.tied_patches and settings.augmentation == "crops"
    return {"accumulation": next(fitting, batch), "positions": not crops}


def _describe(model: keras.Model, settings: Settings) -> ModelSpec:
    return ModelSpec(
        heatmap_layer="inception",
        ood_layers=("block2_pool", "inception_c5", "patches", EMBEDDING_LAYER),
        cached_layer="block2_pool",
        default_method="lrp-epsilon-gamma-box",
        attention_kind="rollout",
        attention_layers=attention_layers(model),
        patch_pixels=_STEM_STRIDE * (settings.patch_size or 1),
    )


# The second classifier pays where there are more classes than a token has values.
_TUNED = TUNED | {"learning_rate": 2e-3, "tied_patches": True, "auxiliary_classes": 17}
# On a large set, more repeats would spend half of each epoch on learning these few by heart.
_VIEWS = {"augmentation": "crops", "views": 960, "view_repeats": 4}
PLANTXVIT: Architecture = Architecture(
    build=plantxvit,
    describe=_describe,
    backbone=timm_backbone(vgg16.WEIGHTS, TIMM_MODULES),
    reparameterise=reparameterise,
    restore=_tie_patches,
    adjust=_adjust,
    auxiliary_layer="patch_norm",
    recipes={
        "paper": {"epochs": 40, "learning_rate": 1e-4, "batch_size": 16},
        "quick": _TUNED | _VIEWS | {"epochs": 8, "batch_size": 16, "frozen_through": "block2_pool"},
        "full": _TUNED | {"epochs": 80, "batch_size": 32, "backbone_lr_multiplier": 0.1, "augmentation": "field"},
    },
    smallest_image=16,
)
