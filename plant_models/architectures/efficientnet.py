"""EfficientNetV2-B0 (Tan and Le, 2021): the pretrained baseline to compare the papers' models with."""

import keras
from keras import layers

from plant_models.architectures.layers import logits_of, scale_pixels
from plant_models.architectures.registry import EMBEDDING_LAYER
from plant_models.settings import Settings

_PLAIN = {"project_conv": "conv", "project_bn": "bn1"}
_FUSED = {"expand_conv": "conv_exp", "expand_bn": "bn1", "project_conv": "conv_pwl", "project_bn": "bn2"}
_INVERTED = {
    "expand_conv": "conv_pw", "expand_bn": "bn1", "dwconv2": "conv_dw", "bn": "bn2", "se_reduce": "se.conv_reduce",
    "se_expand": "se.conv_expand", "project_conv": "conv_pwl", "project_bn": "bn3",
}  # fmt: skip
_STAGES = ((1, _PLAIN), (2, _FUSED), (2, _FUSED), (3, _INVERTED), (5, _INVERTED), (8, _INVERTED))
TIMM_MODULES = {"stem_conv": "conv_stem", "stem_bn": "bn1", "top_conv": "conv_head", "top_bn": "bn2"} | {
    f"block{stage + 1}{'abcdefgh'[block]}_{ours}": f"blocks.{stage}.{block}.{theirs}"
    for stage, (blocks, names) in enumerate(_STAGES)
    for block in range(blocks)
    for ours, theirs in names.items()
}


def efficientnetv2_b0(settings: Settings, class_count: int) -> keras.Model:
    image = keras.Input((settings.image_size, settings.image_size, 3), name="image")
    backbone = keras.applications.EfficientNetV2B0(
        include_top=False, weights=None, input_tensor=scale_pixels(image), include_preprocessing=False
    )
    x = layers.GlobalAveragePooling2D(name=EMBEDDING_LAYER)(backbone.output)
    logits = logits_of(layers.Dropout(0.2, name="dropout")(x), class_count, kernel_initializer="zeros")
    return keras.Model(image, logits, name="efficientnetv2_b0")
