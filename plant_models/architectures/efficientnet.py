"""EfficientNetV2-B0 (Tan and Le, 2021): the pretrained baseline to compare the papers' models with."""

import keras
from keras import layers

from plant_models.architectures.architecture import TUNED, Architecture
from plant_models.architectures.layers import logits_of, scale_pixels
from plant_models.architectures.pretrained import timm_backbone
from plant_models.spec import EMBEDDING_LAYER, ModelSpec, Pretrained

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


def efficientnetv2_b0(class_count: int, image_size: int = 224) -> keras.Model:
    image = keras.Input((image_size, image_size, 3), name="image")
    backbone = keras.applications.EfficientNetV2B0(
        include_top=False, weights=None, input_tensor=scale_pixels(image), include_preprocessing=False
    )
    x = layers.GlobalAveragePooling2D(name=EMBEDDING_LAYER)(backbone.output)
    logits = logits_of(layers.Dropout(0.2, name="dropout")(x), class_count, kernel_initializer="zeros")
    return keras.Model(image, logits, name="efficientnetv2_b0")


_WEIGHTS = Pretrained("timm/tf_efficientnetv2_b0.in1k", "30b1df5883752d711e047538d9b01db797782818", "Apache 2.0")
_TUNED = TUNED | {"learning_rate": 1e-3, "batch_size": 32, "augmentation": "strong"}
EFFICIENTNETV2_B0 = Architecture(
    build=efficientnetv2_b0,
    describe=lambda model, settings: ModelSpec(
        heatmap_layer="top_activation", ood_layers=("block3b_add", "block5e_add", "block6h_add")
    ),
    backbone=timm_backbone(_WEIGHTS, TIMM_MODULES),
    recipes={
        "quick": _TUNED | {"epochs": 6, "frozen_through": "block3b_add", "precision": "float32"},
        "full": _TUNED | {"epochs": 30},
    },
)
