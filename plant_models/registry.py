"""Every built-in model: its name, and where its `Architecture` is. Naming them here loads no Keras."""

from collections.abc import Callable
from typing import Any

# A name from `MODELS`, `FILE.py:FUNCTION`, or a function from `class_count` and `image_size` to a Keras model.
ModelLike = str | Callable[..., Any]

MODELS = {
    "plantxvit": "plantxvit:PLANTXVIT",
    "plantxvit-lite": "plantxvit_lite:PLANTXVIT_LITE",
    "dinov2": "dinov2:DINOV2",
    "cbam-vgg16": "vgg16:CBAM_VGG16",
    "vgg16": "vgg16:VGG16",
    "efficientnetv2-b0": "efficientnet:EFFICIENTNETV2_B0",
    "gcn": "gcn_gat:GCN",
    "gat": "gcn_gat:GAT",
    "gcn-gat": "gcn_gat:GCN_GAT",
}
# These convolve nothing but their patches.
TRANSFORMERS = {"dinov2"}
