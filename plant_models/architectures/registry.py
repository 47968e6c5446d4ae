"""Every model, as plain data. Functions are named here and imported on first use, so this file loads no Keras."""

from collections.abc import Mapping
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any, Literal

from plant_models.errors import PlantModelsError

Recipe = Mapping[str, Any]

# Every model has a layer of this name, whose output is the pooled features.
EMBEDDING_LAYER = "embedding"


@dataclass(frozen=True)
class Pretrained:
    repository: str  # on huggingface.co
    revision: str  # a commit, so that the weights never change
    modules: str  # names a mapping from our layer names to timm's modules
    licence: str


@dataclass(frozen=True)
class Architecture:
    """All that the rest of the code knows about a model. Names such as `builder` are `module:attribute`."""

    builder: str  # (settings, class count) -> the network to train
    inputs: Literal["image", "graph"]
    recipes: Mapping[str, Recipe]  # the settings that differ from the defaults of `Settings`
    heatmap_layer: str
    familiar_layers: tuple[str, ...]  # their pooled outputs tell whether a photo is like the training photos
    methods: tuple[str, ...]  # the explanation methods that fit
    default_method: str = "gradcam"
    pretrained: Pretrained | None = None
    finisher: str | None = None  # (trained network, settings) -> the network to keep
    attention_layers: tuple[str, ...] = ()
    attention_kind: Literal["gates", "rollout", "edges"] | None = None
    patch_stride: int | None = None  # pixels for each cell of the feature map that is cut into patches
    smallest_image: int = 32


def load(name: str) -> Any:
    return resolve_name(f"plant_models.architectures.{name}")


LRP_METHODS = (
    "lrp-epsilon-plus", "lrp-epsilon-plus-flat", "lrp-epsilon-gamma-box", "lrp-epsilon-alpha2-beta1-flat",
    "lrp-excitation-backprop",
)  # fmt: skip
_ANY_IMAGE_MODEL = ("gradcam", "gradcam++", "lime", "occlusion", "smoothgrad", "integrated-gradients")
_TUNED = {
    "schedule": "cosine", "weight_decay": 0.05, "label_smoothing": 0.05, "clip_norm": 1.0, "momentum": 0.9,
    "monitor": "val_loss",
}  # fmt: skip

_VGG16_WEIGHTS = "timm/vgg16.tv_in1k", "b8d8aa2dd860af9233c8c67385a8097fd6c35d3f"

_PLANTXVIT = Architecture(
    builder="plantxvit:plantxvit",
    finisher="plantxvit:as_published",
    inputs="image",
    pretrained=Pretrained(*_VGG16_WEIGHTS, "plantxvit:TIMM_MODULES", "BSD 3-Clause"),
    recipes={
        "paper": {"patch_size": 5, "epochs": 40, "learning_rate": 1e-4, "batch_size": 16},
        "quick": _TUNED | {
            "patch_size": 5, "epochs": 15, "learning_rate": 2e-3, "batch_size": 16, "tied_patches": True,
            "frozen_through": "stem_scale", "augmentation": "crops",
        },
        "full": _TUNED | {
            "patch_size": 5, "epochs": 80, "learning_rate": 2e-3, "batch_size": 32, "tied_patches": True,
            "pretrained_rate": 0.1, "augmentation": "strong",
        },
    },
    heatmap_layer="inception",
    familiar_layers=("block2_pool", "inception_c5", "patches", EMBEDDING_LAYER),
    default_method="lrp-epsilon-gamma-box",
    methods=(*_ANY_IMAGE_MODEL, "attention", *LRP_METHODS),
    attention_layers=tuple(f"transformer{block}_attention" for block in range(1, 5)),
    attention_kind="rollout",
    patch_stride=4,
    smallest_image=16,
)  # fmt: skip

_LITE_TUNED = _TUNED | {"learning_rate": 1e-3, "pretrained_rate": 0.3, "batch_size": 16, "augmentation": "strong"}
_PLANTXVIT_LITE = Architecture(
    builder="plantxvit_lite:plantxvit_lite",
    finisher="plantxvit_lite:without_norms",
    inputs="image",
    pretrained=Pretrained(
        "timm/mobilenetv3_large_100.ra_in1k",
        "96f46a1c52932f27492dff66c72378eb99b443a7",
        "plantxvit_lite:TIMM_MODULES",
        "Apache 2.0",
    ),
    recipes={
        # On a CPU, depthwise convolutions are slower in bfloat16.
        "quick": _LITE_TUNED | {"epochs": 12, "frozen_through": "block2_2_add", "precision": "float32"},
        "full": _LITE_TUNED | {"epochs": 40},
    },
    heatmap_layer="block4_1_add",
    default_method="lrp-epsilon-gamma-box",
    familiar_layers=("block2_2_add", "block4_1_add", EMBEDDING_LAYER),
    methods=(*_ANY_IMAGE_MODEL, "attention", *LRP_METHODS),
    attention_layers=("transformer1_attention", "transformer2_attention"),
    attention_kind="rollout",
)

_VGG_TUNED = _TUNED | {"clahe": True, "l2": 1e-4, "head": "pooled", "learning_rate": 5e-4, "pretrained_rate": 0.1}
_VGG16 = Architecture(
    builder="vgg16:vgg16",
    inputs="image",
    pretrained=Pretrained(*_VGG16_WEIGHTS, "vgg16:TIMM_MODULES", "BSD 3-Clause"),
    recipes={
        "paper": {"clahe": True, "l2": 1e-4, "head": "dense", "epochs": 20, "learning_rate": 1e-4, "batch_size": 32},
        "quick": _VGG_TUNED | {
            "image_size": 128, "epochs": 7, "batch_size": 16, "frozen_through": "block3_pool", "thawed_epochs": 1,
            "augmentation": "flips",
        },
        "full": _VGG_TUNED | {"epochs": 30, "batch_size": 32, "augmentation": "strong"},
    },
    heatmap_layer="block5_conv3",
    familiar_layers=("block3_pool", "block5_pool"),
    default_method="lrp-epsilon-gamma-box",
    methods=(*_ANY_IMAGE_MODEL, *LRP_METHODS),
)  # fmt: skip

_CBAM_VGG16 = Architecture(
    builder="vgg16:cbam_vgg16",
    inputs="image",
    pretrained=_VGG16.pretrained,
    recipes=_VGG16.recipes,
    heatmap_layer=_VGG16.heatmap_layer,
    familiar_layers=_VGG16.familiar_layers,
    default_method=_VGG16.default_method,
    methods=(*_ANY_IMAGE_MODEL, "attention", *LRP_METHODS),
    attention_layers=tuple(f"cbam{stage}_{gate}_gate" for stage in range(1, 6) for gate in ("channel", "spatial")),
    attention_kind="gates",
)

_EFFICIENTNET_TUNED = _TUNED | {"learning_rate": 1e-3, "batch_size": 32, "augmentation": "strong"}
_EFFICIENTNET = Architecture(
    builder="efficientnet:efficientnetv2_b0",
    inputs="image",
    pretrained=Pretrained(
        "timm/tf_efficientnetv2_b0.in1k",
        "30b1df5883752d711e047538d9b01db797782818",
        "efficientnet:TIMM_MODULES",
        "Apache 2.0",
    ),
    recipes={
        "quick": _EFFICIENTNET_TUNED | {"epochs": 6, "frozen_through": "block3b_add", "precision": "float32"},
        "full": _EFFICIENTNET_TUNED | {"epochs": 30},
    },
    heatmap_layer="top_activation",
    familiar_layers=("block3b_add", "block5e_add", "block6h_add"),
    methods=_ANY_IMAGE_MODEL,
)

# Batches of graphs vary in shape, and Spektral's layers compute in float32.
_GRAPH = {
    "image_size": 128, "segments": 50, "weights": "random", "batch_size": 32, "augmentation": "edges",
    "precision": "float32", "xla": False,
}  # fmt: skip
_GRAPH_PAPER = _GRAPH | {"node_features": "rgb", "width": 512, "epochs": 100, "learning_rate": 1e-3}
_GRAPH_TUNED = _GRAPH | _TUNED | {
    "node_features": "rich", "width": 96, "residual": True, "segments": 150, "epochs": 25, "learning_rate": 2e-3,
}  # fmt: skip


def _graph_model(builder: str, attention_layers: tuple[str, ...]) -> Architecture:
    return Architecture(
        builder=builder,
        inputs="graph",
        recipes={"paper": _GRAPH_PAPER, "quick": _GRAPH_TUNED, "full": _GRAPH_TUNED},
        heatmap_layer="node_states",
        familiar_layers=("nodes", EMBEDDING_LAYER),
        default_method="attention" if attention_layers else "gradcam",
        methods=("gradcam", "lime", *(["attention"] if attention_layers else [])),
        attention_layers=attention_layers,
        attention_kind="edges" if attention_layers else None,
        smallest_image=8,
    )


ARCHITECTURES = {
    "plantxvit": _PLANTXVIT,
    "plantxvit-lite": _PLANTXVIT_LITE,
    "cbam-vgg16": _CBAM_VGG16,
    "vgg16": _VGG16,
    "efficientnetv2-b0": _EFFICIENTNET,
    "gcn": _graph_model("gcn_gat:gcn", ()),
    "gat": _graph_model("gcn_gat:gat", ("gat1", "gat2")),
    "gcn-gat": _graph_model("gcn_gat:gcn_gat", ("gat1", "gat2")),
}


def architecture_of(model: str) -> Architecture:
    if model not in ARCHITECTURES:
        raise PlantModelsError(f"There is no model {model!r}. Choose from {', '.join(ARCHITECTURES)}.")
    return ARCHITECTURES[model]
