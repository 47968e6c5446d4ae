"""VGG16, and CBAM-VGG16 (Singh, Sharma and Dey), which has a CBAM after each of its five max pools."""

from dataclasses import replace
from functools import partial

import keras
from keras import layers

from plant_models.architectures.architecture import TUNED, Architecture
from plant_models.architectures.cbam import cbam
from plant_models.architectures.layers import Tensor, logits_of, scale_pixels
from plant_models.architectures.pretrained import timm_backbone
from plant_models.errors import PlantModelsError
from plant_models.settings import Settings
from plant_models.spec import EMBEDDING_LAYER, ModelSpec, Pretrained

WEIGHTS = Pretrained("timm/vgg16.tv_in1k", "b8d8aa2dd860af9233c8c67385a8097fd6c35d3f", "BSD 3-Clause")
# Each block's filters, and the places of its convolutions in timm's `features`.
_BLOCKS = {1: (64, (0, 2)), 2: (128, (5, 7)), 3: (256, (10, 12, 14)), 4: (512, (17, 19, 21)), 5: (512, (24, 26, 28))}
TIMM_MODULES = {
    f"block{block}_conv{number}": f"features.{place}"
    for block, (_, places) in _BLOCKS.items()
    for number, place in enumerate(places, 1)
}


def vgg_block(x: Tensor, block: int) -> Tensor:
    filters, places = _BLOCKS[block]
    for number in range(1, len(places) + 1):
        name = f"block{block}_conv{number}"
        x = layers.Conv2D(filters, 3, padding="same", activation="relu", kernel_initializer="he_normal", name=name)(x)
    return layers.MaxPooling2D(2, name=f"block{block}_pool")(x)


def vgg16(
    class_count: int,
    image_size: int = 224,
    head: str = "dense",
    l2: float = 1e-4,
    contrast_gates: bool = False,
    gated: bool = False,
) -> keras.Model:
    """With `gated` it is CBAM-VGG16. The head is "dense" as in the paper, or "pooled"."""
    if head == "evidence":
        raise PlantModelsError("VGG16 has no evidence head. Choose dense or pooled.")
    pooled = head == "pooled"
    penalty = keras.regularizers.L2(l2) if l2 else None
    image = keras.Input((image_size, image_size, 3), name="image")
    x = scale_pixels(image)
    for block in _BLOCKS:
        x = vgg_block(x, block)
        if gated:
            x = cbam(x, f"cbam{block}", start_open=pooled, l2=l2, by_contrast=contrast_gates)
    if pooled:
        x = layers.GlobalAveragePooling2D(name=EMBEDDING_LAYER)(x)
        x = layers.Dropout(0.2, name="dropout")(x)
    else:
        x = layers.Flatten(name="flatten")(x)
        for number, name in enumerate(("dense1", EMBEDDING_LAYER), 1):
            x = layers.Dense(4096, "relu", kernel_regularizer=penalty, name=name)(x)
            x = layers.Dropout(0.5, name=f"dropout{number}")(x)
    # A head that starts small sends no noise into the pretrained layers.
    start = keras.initializers.RandomNormal(stddev=0.005) if pooled else "glorot_uniform"
    logits = logits_of(x, class_count, kernel_initializer=start, kernel_regularizer=penalty)
    return keras.Model(image, logits, name="cbam_vgg16" if gated else "vgg16")


def _describe(model: keras.Model, settings: Settings) -> ModelSpec:
    gates = tuple(layer.name for layer in model.layers if layer.name.endswith("_gate"))
    return ModelSpec(
        heatmap_layer="block5_conv3",
        ood_layers=("block3_pool", "block5_pool"),
        default_method="lrp-epsilon-gamma-box",
        attention_kind="gates" if gates else None,
        attention_layers=gates,
    )


_TUNED = TUNED | {
    "clahe": True, "head": "pooled", "contrast_gates": True, "learning_rate": 5e-4, "backbone_lr_multiplier": 0.1,
}  # fmt: skip
VGG16 = Architecture(
    build=vgg16,
    describe=_describe,
    backbone=timm_backbone(WEIGHTS, TIMM_MODULES),
    recipes={
        "paper": {"clahe": True, "epochs": 20, "learning_rate": 1e-4, "batch_size": 32},
        "quick": _TUNED | {
            "image_size": 128, "epochs": 7, "batch_size": 16, "frozen_through": "block3_pool", "unfrozen_epochs": 1,
            "augmentation": "flips",
        },
        "full": _TUNED | {"epochs": 30, "batch_size": 32, "augmentation": "strong"},
    },
)  # fmt: skip
CBAM_VGG16 = replace(VGG16, build=partial(vgg16, gated=True))
