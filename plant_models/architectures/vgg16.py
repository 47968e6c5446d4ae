"""VGG16, and CBAM-VGG16 (Singh, Sharma and Dey), which has a CBAM after each of its five max pools."""

import keras
from keras import layers

from plant_models.architectures.cbam import cbam
from plant_models.architectures.layers import Tensor, logits_of, scale_pixels
from plant_models.architectures.registry import EMBEDDING_LAYER
from plant_models.settings import Settings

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


def cbam_vgg16(settings: Settings, class_count: int) -> keras.Model:
    return _network(settings, class_count, gated=True)


def vgg16(settings: Settings, class_count: int) -> keras.Model:
    """CBAM-VGG16 without its gates, and alike in all else."""
    return _network(settings, class_count, gated=False)


def _network(settings: Settings, class_count: int, gated: bool) -> keras.Model:
    pooled = settings.head == "pooled"
    penalty = keras.regularizers.L2(settings.l2) if settings.l2 else None
    image = keras.Input((settings.image_size, settings.image_size, 3), name="image")
    x = scale_pixels(image)
    for block in _BLOCKS:
        x = vgg_block(x, block)
        if gated:
            x = cbam(x, f"cbam{block}", start_open=pooled, l2=settings.l2)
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
