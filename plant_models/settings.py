"""Every setting of a run, declared once. Flags, config files, `--set`, `--vary` and validation all derive from here."""

import math
from collections.abc import Mapping
from dataclasses import MISSING, dataclass, field, fields
from numbers import Integral, Real
from typing import Annotated, Any, TypedDict, get_args, get_type_hints

from plant_models.errors import PlantModelsError
from plant_models.inputs import Preprocessing

SAMPLE = "sample"  # as data, the leaves that are drawn by code
OPTIMIZERS = {"sgd": "SGD", "rmsprop": "RMSProp", "adamax": "Adamax", "adam": "Adam", "nadam": "Nadam", "muon": "Muon"}
PRECISIONS = ("float32", "mixed_bfloat16", "mixed_float16")
_SEEDS = (0, 2**31 - 1)
_NOT_NEGATIVE = (0, math.inf)


class DataOptions(TypedDict, total=False):
    """Settles what a label file or a folder layout leaves in doubt."""

    photo_column: Annotated[str, "The column of a label file that names the photo."]
    label_column: Annotated[str, "The column that holds the label, or the classes' 0/1 columns with commas between."]
    group_column: Annotated[
        str, "The column that names photos of one leaf, plant or field, which stay together; or none."
    ]
    split_column: Annotated[str, "The column that says train, val or test; or none."]
    hold_out: Annotated[str, "The column for site or season. Each of its values is the test part in turn."]
    sheet: Annotated[str, "The sheet of a workbook that holds the labels."]
    class_folders: Annotated[
        str, "Which folders name the classes in a layout such as crop/disease: outer, inner or both."
    ]
    literal_labels: Annotated[bool, "Take labels as written: NA and unknown are classes, and 'rust, scab' is one name."]


def data_options(options: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if name in DataOptions.__optional_keys__}


def setting(
    default: Any,
    help: str,
    *,
    choices: tuple[str, ...] = (),
    within: tuple[float, float] | None = None,
    flag: bool = False,
) -> Any:
    """`flag` gives it an option of its own. The others are reached with `--set`."""
    return field(default=default, metadata={"help": help, "choices": choices, "within": within, "flag": flag})


@dataclass(frozen=True, kw_only=True)
class DataSettings:
    image_size: int = setting(224, "The side of the square that photos are resized to.", within=(8, 1024), flag=True)
    clahe: bool = setting(False, "Equalise each photo's contrast.")
    segments: int | None = setting(None, "The superpixels that a graph model asks for.", within=(1, 2000), flag=True)
    node_features: str | None = setting(None, "What describes a superpixel.", choices=("rgb", "rich"))
    task: str = setting(
        "single-label",
        "multi-label allows several diseases on a leaf; grade is for ordered severity.",
        choices=("single-label", "multi-label", "grade"),
        flag=True,
    )
    grades: str = setting(
        "auto", "The grades between commas, the mildest first. Default: ordered by their names.", flag=True
    )
    healthy: str = setting(
        "auto", "The healthy classes, between commas, or none. Default: found by their names.", flag=True
    )
    split_seed: int = setting(0, "Decides which photos are tested on. Default: 0.", within=_SEEDS, flag=True)
    cross_validation: str = setting(
        "auto",
        "Test on every photo in turn, then train on them all. Default: under 25 photos in the average class.",
        choices=("auto", "on", "off"),
    )
    folds: int = setting(0, "Cut the photos into this many folds, in place of one test part.", within=(0, 1000))
    fold: int = setting(0, "The fold to test on, counted from 0.", within=(0, 999))

    @property
    def preprocessing(self) -> Preprocessing:
        return Preprocessing(self.image_size, self.clahe, self.segments, self.node_features)


@dataclass(frozen=True, kw_only=True)
class ModelSettings:
    """One that defaults to None applies only to a model whose builder has an argument of that name."""

    model: str
    builder_digest: str | None = None  # of the code of a user's own network
    weights: str = setting("imagenet", "imagenet (the publisher's), random, or a safetensors file.", flag=True)
    patch_size: int | None = setting(None, "PlantXViT's patch size, 1 to 9.", within=(1, 9), flag=True)
    backbone: str | None = setting(None, "The size of DINOv2.", choices=("small", "base"))
    context_noise: float | None = setting(None, "How hard DINOv2 is made to ignore the scene.", within=(0, 10))
    blocks: int | None = setting(None, "The number of transformer blocks.", within=(1, 48))
    width: int | None = setting(None, "The values in each token or node.", within=(2, 4096))
    heads: int | None = setting(None, "The attention heads in each block.", within=(1, 64))
    tied_patches: bool | None = setting(None, "Train one projection for every place in a patch.")
    positions: bool | None = setting(None, "Learn a vector for each token's place.")
    head: str | None = setting(None, "VGG16's or a graph model's classifier.", choices=("dense", "pooled", "evidence"))
    contrast_gates: bool | None = setting(None, "Make CBAM's spatial gates open on what stands out in a photo.")
    l2: float | None = setting(None, "The L2 penalty on VGG16's gates and head.", within=_NOT_NEGATIVE)
    residual: bool | None = setting(None, "Give a graph model skip connections and layer norms.")


@dataclass(frozen=True, kw_only=True)
class TrainingSettings:
    recipe: str = setting(MISSING, "paper, quick or full. Default: full with a GPU, quick without.", flag=True)
    epochs: int = setting(MISSING, "Passes over the training photos.", within=(1, 100_000), flag=True)
    patience: int | None = setting(
        None, "Stop after this many epochs with no better validation score.", within=(1, 100_000), flag=True
    )
    optimizer: str = setting("adam", "Default: adam.", choices=tuple(OPTIMIZERS), flag=True)
    learning_rate: float = setting(
        MISSING, "The peak rate. Default: one that suits the recipe and the optimizer.", within=_NOT_NEGATIVE, flag=True
    )
    batch_size: int = setting(MISSING, "Photos for each update of the weights.", within=(1, 4096), flag=True)
    class_weight: str = setting(
        "none",
        "balanced makes a rare class count as much as a common one, and partial goes half of the way.",
        choices=("none", "partial", "balanced"),
        flag=True,
    )
    augmentation: str = setting(
        "none", "none, flips, crops, strong, field or whole; for a graph model, none or edges.", flag=True
    )
    views: int = setting(0, "Altered views of the training photos to make once, and train on too.", within=(0, 10**6))
    view_repeats: int | None = setting(None, "The most times that an epoch repeats one of those.", within=(1, 10**6))
    min_steps: int = setting(
        1, "The fewest updates in an epoch. A small set is gone through more than once.", within=(1, 10**6)
    )
    auxiliary_classes: int | None = setting(
        None, "With this many classes or more, PlantXViT trains a second, linear classifier too.", within=(1, 10**6)
    )
    momentum: float = setting(0.0, "SGD's momentum.", within=(0, 1))
    schedule: str = setting("constant", "cosine warms up, then falls to 0.", choices=("constant", "cosine"))
    weight_decay: float = setting(0.0, "Decoupled weight decay.", within=_NOT_NEGATIVE)
    label_smoothing: float = setting(0.0, "The share of each target that is spread evenly.", within=(0, 1))
    clip_norm: float | None = setting(None, "The longest that the gradient may be.", within=(1e-9, math.inf))
    frozen_through: str | None = setting(None, "The last layer that keeps its starting weights.")
    unfrozen_epochs: int = setting(0, "The last epochs, in which the frozen layers train too.", within=(0, 100_000))
    backbone_lr_multiplier: float = setting(1.0, "The share of the rate for pretrained layers.", within=_NOT_NEGATIVE)
    monitor: str = setting("val_accuracy", "What chooses the epoch to keep.", choices=("val_accuracy", "val_loss"))
    precision: str = setting("float32", "Default: the fastest on this device.", choices=PRECISIONS, flag=True)
    gpus: int = setting(1, "The GPUs that share each batch. Default: 1.", within=(1, 64), flag=True)
    xla: bool = setting(False, "Compile the training step with XLA.")
    accumulation: int = setting(1, "The micro-batches that add up to one batch.", within=(1, 4096))
    seed: int = setting(0, "Decides the starting weights and the batches. Default: 0.", within=_SEEDS, flag=True)

    @property
    def trains_on_views(self) -> bool:
        return self.views > 0 or self.augmentation in ("field", "whole")

    def repeats_of_views(self, photos: int, views: int) -> int:
        """Together the views weigh about as much as their photos do, unless `view_repeats` is reached."""
        balancing = max(round(photos / max(views, 1)), 1)
        return min(balancing, self.view_repeats or balancing)

    @property
    def micro_batch_size(self) -> int:
        return self.batch_size // self.accumulation


@dataclass(frozen=True, kw_only=True)
class Settings(TrainingSettings, ModelSettings, DataSettings):
    """Everything that decides a run's result, apart from its data."""

    @property
    def inference_size(self) -> int:
        """The photos that go through the network at once when only predicting."""
        return self.preprocessing.kind.inference_size


# What a user may set, with each one's help and limits.
SETTINGS = {each.name: each.metadata for each in fields(Settings) if each.metadata}
TYPES = get_type_hints(Settings)


def option_name(name: str) -> str:
    """How a message names a setting."""
    return "--" + name.replace("_", "-") if SETTINGS[name]["flag"] else name


def parse_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """`options` with underscores in the names, and each value of its setting's type and within its limits."""
    named = {name.strip().replace("-", "_"): value for name, value in options.items()}
    columns = data_options(named)
    return {name: value if name in columns else parse_setting(name, value) for name, value in named.items()}


def parse_setting(name: str, value: Any) -> Any:
    """Text is read as the setting's type, as it comes from the command line."""
    if name not in SETTINGS:
        raise PlantModelsError(f"There is no setting {name!r}. The settings are {', '.join(sorted(SETTINGS))}.")
    kind, *optional = get_args(TYPES[name]) or [TYPES[name]]
    choices, (low, high) = SETTINGS[name]["choices"], SETTINGS[name]["within"] or (0, 0)
    text = str(value).strip()
    if optional and text.lower() == "none":
        return None
    if kind is bool:
        if text.lower() in ("true", "false"):
            return text.lower() == "true"
        wanted = "true or false"
    elif kind is str:
        if text in choices or (text and not choices):
            return text
        wanted = f"one of {', '.join(choices)}" if choices else "given a value"
    else:
        number = _number(kind, value)
        if low <= number <= high and math.isfinite(number):
            return number
        wanted = "a whole number" if kind is int else "a number"
        wanted += f" from {low} to {high}" if high < math.inf else f" of at least {low}"
    raise PlantModelsError(f"{option_name(name)} must be {wanted}, not {value!r}.")


def _number(kind: type, value: Any) -> float:
    """NaN for what is not a number of that kind."""
    if isinstance(value, bool) or not isinstance(value, str | (Integral if kind is int else Real)):
        return math.nan
    try:
        return kind(value)
    except ValueError:
        return math.nan
