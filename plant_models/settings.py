"""What a user may ask for, and the resolved settings that a run records."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypedDict

SAMPLE = "sample"  # as data, the leaves that are drawn by code
OPTIMIZERS = ("sgd", "rmsprop", "adamax", "adam", "nadam")
PRECISIONS = ("float32", "mixed_bfloat16", "mixed_float16")


class DataOptions(TypedDict, total=False):
    """Settles what a label file or a folder layout leaves in doubt."""

    photo_column: str
    label_column: str  # or the 0/1 columns of the classes, with commas between
    group_column: str  # or "none"
    split_column: str  # or "none"
    sheet: str
    class_folders: str  # "outer", "inner" or "both"
    literal_labels: bool


def data_options(options: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if name in DataOptions.__optional_keys__}


class TrainOptions(DataOptions, total=False):
    """The settings that a user may change. Each one left out comes from the recipe."""

    recipe: str
    epochs: int
    optimizer: str
    learning_rate: float
    batch_size: int
    image_size: int
    patch_size: int
    segments: int
    augmentation: str
    weights: str
    precision: str
    gpus: int
    seed: int
    split_seed: int


@dataclass(frozen=True)
class Preparation:
    """How a photo becomes a model's input. Runs and exports record it, and replay it from that record."""

    size: int
    clahe: bool = False
    segments: int | None = None  # set for a graph model
    node_features: str | None = None  # "rgb" or "rich"


@dataclass(frozen=True)
class Settings:
    """Everything that decides a run's result, apart from its data."""

    model: str
    recipe: str
    epochs: int
    learning_rate: float
    batch_size: int
    optimizer: str = "adam"
    momentum: float = 0.0  # for SGD
    schedule: str = "constant"  # or "cosine", after a warm-up
    weight_decay: float = 0.0
    l2: float = 0.0
    label_smoothing: float = 0.0
    clip_norm: float | None = None
    augmentation: str = "none"
    frozen_through: str | None = None  # the last layer that keeps its pretrained weights
    thawed_epochs: int = 0  # the last epochs, in which the frozen layers train too
    pretrained_rate: float = 1.0  # the share of the learning rate that pretrained layers get
    monitor: str = "val_accuracy"  # or "val_loss": what chooses the epoch to keep
    weights: str = "imagenet"  # or "random", or a safetensors file
    precision: str = "float32"
    gpus: int = 1
    xla: bool = False
    accumulation: int = 1  # smaller steps that add up to one batch

    image_size: int = 224
    clahe: bool = False
    segments: int | None = None
    node_features: str | None = None

    patch_size: int | None = None
    tied_patches: bool = False  # PlantXViT trains with one projection for every place in a patch
    head: str | None = None  # VGG16: "dense" as in the paper, or "pooled"
    width: int | None = None
    residual: bool = False

    seed: int = 0
    split_seed: int = 0
    folds: int = 0
    fold: int = 0

    @property
    def preparation(self) -> Preparation:
        return Preparation(self.image_size, self.clahe, self.segments, self.node_features)

    @property
    def step_size(self) -> int:
        """The photos that go through the network at once."""
        return self.batch_size // self.accumulation

    @property
    def inference_size(self) -> int:
        """The same when only predicting. A few pictures fit a CPU's caches better than many."""
        return 64 if self.segments else min(self.step_size, 4)
