"""DINOv2 under an evidence head: a disease must be seen in particular patches, and healthy is when none is.

A classifier on pooled features learns whatever tells its training photos apart, the background and the season
included. This head can only score patches, so it carries over far better to other people's photos.
"""

from collections.abc import Sequence
from functools import partial

import keras
import numpy as np
from keras import layers, ops

from plant_models.architectures import dinov2_backbone
from plant_models.architectures.architecture import TUNED, Architecture, Backbone
from plant_models.architectures.layers import Tensor
from plant_models.class_roles import crops_of, healthy_classes
from plant_models.settings import Settings
from plant_models.spec import ModelSpec

TOKENS = "tokens"
# A class's logit is the mean of three means: of its best 64th, 16th and quarter of the patches.
_POOLED_SHARES = (1 / 64, 1 / 16, 1 / 4)
# With small inputs and a high rate, the biases learn as fast as the many weights do together.
_INPUT_SCALE = 0.05
_FLOAT = {"dtype": "float32"}


@keras.saving.register_keras_serializable("plant_models")
class ContextNoise(layers.Layer):
    """In training, adds to all of a photo's patches the difference between two other photos' mean evidence.

    Whatever covers a whole photo, such as its light, then counts as noise, and a lesion does not.
    """

    def call(self, evidence: Tensor, training: bool = False) -> Tensor:
        if not training:
            return evidence
        means = ops.mean(evidence, axis=1, keepdims=True)
        return evidence + ops.roll(means, 1, axis=0) - ops.roll(means, 2, axis=0)


def dinov2(
    class_count: int,
    image_size: int = 224,
    backbone: str = "base",
    blocks: int = 12,
    healthy: str = "auto",
    class_names: Sequence[str] = (),
    context_noise: bool = True,
) -> keras.Model:
    """
    Args:
        backbone: "small" or "base".
        blocks: How many of its 12 blocks to use. The head reads the last, and the one three quarters of the way up.
        healthy: The healthy classes, where `class_names` do not show them. Without any, every class has patches.
    """
    image = keras.Input((image_size, image_size, 3), name="image")
    outputs = dinov2_backbone.block_outputs(image, backbone, blocks)
    read = [
        layers.LayerNormalization(epsilon=1e-6, center=False, scale=False, name=f"read_{name}", **_FLOAT)(tokens)
        for name, tokens in (("middle", outputs[max(blocks * 3 // 4, 1) - 1]), ("last", outputs[-1]))
    ]
    tokens = layers.Concatenate(name=TOKENS, **_FLOAT)(read)
    names = list(class_names) or [str(index) for index in range(class_count)]
    logits = _evidence_head(tokens, names, healthy_classes(names, healthy), context_noise)
    return keras.Model(image, logits, name="dinov2")


def _evidence_head(tokens: Tensor, classes: list[str], healthy: list[str], context_noise: bool) -> Tensor:
    count = tokens.shape[1] - 1
    patches = _standardised(layers.Cropping1D((1, 0), name="patches", **_FLOAT)(tokens), "patch")
    x = layers.Dense(
        len(classes), kernel_initializer=keras.initializers.RandomNormal(stddev=1e-3), name="scores", **_FLOAT
    )(patches)
    x = ContextNoise(name="context_noise", **_FLOAT)(x) if context_noise else x
    has_patches = [float(name not in healthy) for name in classes]
    evidence = layers.Rescaling(has_patches, name="evidence", **_FLOAT)(x)
    sizes = [max(round(share * count), 1) for share in _POOLED_SHARES]
    best, _ = ops.top_k(layers.Permute((2, 1), name="by_class", **_FLOAT)(evidence), max(sizes))
    weights = np.mean([(np.arange(max(sizes)) < size) / size for size in sizes], axis=0)
    logits = ops.sum(layers.Rescaling(weights.tolist(), name="rank_weights", **_FLOAT)(best), axis=-1)

    # The class token, as the last block left it.
    first = layers.Reshape((2, -1), name="first_by_block", **_FLOAT)(
        layers.Cropping1D((0, count), name="first_token", **_FLOAT)(tokens)
    )
    whole = layers.Flatten(name="class_token", **_FLOAT)(
        layers.Cropping1D((1, 0), name="first_of_last", **_FLOAT)(first)
    )
    # Several healthy classes can be told apart only by the whole photo, which then names the crop.
    # Otherwise the crop counts for nothing, and the class token only serves `unsure`.
    crops = crops_of(classes, healthy) if len(healthy) > 1 else [0] * len(classes)
    crop = layers.Dense(max(crops) + 1, kernel_initializer="zeros", name="crop", **_FLOAT)(
        _standardised(whole, "photo")
    )
    members = layers.Dense(len(classes), use_bias=False, trainable=False, name="classes_of_crop", **_FLOAT)
    by_class = members(crop)
    members.set_weights([np.eye(max(crops) + 1)[crops].T * (len(healthy) > 1)])
    return layers.Add(name="logits", **_FLOAT)([logits, by_class])


def _standardised(x: Tensor, name: str) -> Tensor:
    x = layers.BatchNormalization(momentum=0.95, center=False, scale=False, name=f"{name}_norm", **_FLOAT)(x)
    return layers.Rescaling(_INPUT_SCALE, name=f"{name}_scale", **_FLOAT)(x)


def _describe(model: keras.Model, settings: Settings) -> ModelSpec:
    return ModelSpec(
        heatmap_layer="patches",
        embedding_layer="patch_norm",
        ood_layers=("class_token",),
        ood_metric="cosine",
        evidence_layer="evidence",
        default_method="evidence",
        patch_pixels=dinov2_backbone.PATCH,
        cached_layer=TOKENS,
    )


_TUNED = TUNED | {
    "class_weight": "balanced",
    "learning_rate": 0.2,
    "batch_size": 16,
    "min_steps": 100,
    "clip_norm": None,
    "weight_decay": 0.15,
}
DINOV2 = Architecture(
    build=dinov2,
    describe=_describe,
    backbone=Backbone(
        lambda settings: dinov2_backbone.WEIGHTS[str(settings.backbone)],
        dinov2_backbone.load_weights,
        dinov2_backbone.is_pretrained,
    ),
    build_kept=partial(dinov2, context_noise=False),
    recipes={
        "quick": _TUNED | {"epochs": 5, "frozen_through": TOKENS, "views": 480},
        "full": _TUNED | {"epochs": 10, "augmentation": "field", "backbone_lr_multiplier": 2e-5},
    },
    smallest_image=28,
)
