"""DINOv2 under an evidence head: a disease must be seen in particular patches, and healthy is when none is.

A classifier on pooled features learns whatever tells its training photos apart, the background and the season
included. This head can only score patches, so it carries over far better to other people's photos.
"""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import layers, ops

from plant_models.architectures import dinov2_backbone
from plant_models.architectures.architecture import TUNED, Architecture, Backbone, Weights
from plant_models.architectures.layers import Tensor
from plant_models.class_roles import crops_of, healthy_classes
from plant_models.settings import Settings
from plant_models.spec import ModelSpec
from plant_models.tasks import Grade, SingleLabel

TOKENS = "tokens"
# A class's logit is the mean of three means: of its best 64th, 16th and quarter of the patches.
_POOLED_SHARES = (1 / 64, 1 / 16, 1 / 4)
# With small inputs and a high rate, the biases learn as fast as the many weights do together.
_INPUT_SCALE = 0.035
_EPSILON, _MOMENTUM = 1e-3, 0.9
_NOISE_STEPS = 150.0  # over which the noise rises from nothing
# For grades: training starts from a twentieth of each patch diseased, and from steep steps between the grades.
_START_LOG_AREA, _START_SLOPE, _AREA_SCALE = -3.0, 4.0, 0.15
_FLOAT = {"dtype": "float32"}


@ops.custom_gradient
def _thin_product(rows: Tensor, kernel: Tensor) -> Tensor:
    """For a kernel of a few columns. On a CPU, its gradient takes a seventh of the time when it is found transposed."""

    def gradients(upstream: Tensor) -> tuple[Tensor, Tensor]:
        return ops.matmul(upstream, ops.transpose(kernel)), ops.transpose(ops.matmul(ops.transpose(upstream), rows))

    return ops.matmul(rows, kernel), gradients


@keras.saving.register_keras_serializable("plant_models")
class PatchScores(layers.Layer):
    """A batch norm and a dense layer on the patches, in the form that trains. `_plain_scores` is the kept form.

    The norm is applied to the kernel and not to the far larger tokens, which makes a step several times as fast.
    In training, each photo's scores are shifted by the difference between two other photos' mean scores. Whatever
    covers a whole photo, such as its light, then counts as noise, and a lesion does not.
    """

    def __init__(self, units: int, noise: float, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.units, self.noise = units, noise

    def build(self, input_shape: tuple[int, ...]) -> None:
        width, start = input_shape[-1], keras.initializers.RandomNormal(stddev=1e-3)
        self.kernel = self.add_weight(name="kernel", shape=(width, self.units), initializer=start)
        self.bias = self.add_weight(name="bias", shape=(self.units,), initializer="zeros")
        self.mean = self.add_weight(name="moving_mean", shape=(width,), initializer="zeros", trainable=False)
        self.variance = self.add_weight(name="moving_variance", shape=(width,), initializer="ones", trainable=False)
        self.steps = self.add_weight(name="steps", shape=(), initializer="zeros", trainable=False, aggregation="mean")

    def call(self, tokens: Tensor, training: bool = False) -> Tensor:
        if training:
            # A few patches from all over the photo are enough.
            some = ops.reshape(ops.take(tokens, np.arange(1, tokens.shape[1], 37), axis=1), (-1, tokens.shape[-1]))
            mean, variance = ops.moments(ops.stop_gradient(some), 0)
            self.mean.assign(_MOMENTUM * self.mean + (1 - _MOMENTUM) * mean)
            self.variance.assign(_MOMENTUM * self.variance + (1 - _MOMENTUM) * variance)
        kernel = self.kernel * ops.expand_dims(_INPUT_SCALE * ops.rsqrt(self.variance + _EPSILON), -1)
        rows = _thin_product(ops.reshape(tokens, (-1, tokens.shape[-1])), kernel)
        scores = ops.reshape(rows, (-1, tokens.shape[1], self.units))[:, 1:]
        scores += self.bias - ops.sum(ops.expand_dims(self.mean, -1) * kernel, axis=0)
        if not training:
            return scores
        # The first steps decide which patches a class looks at. Under full noise, it can settle on the wrong ones.
        self.steps.assign(self.steps + 1)
        means = self.noise * ops.minimum(self.steps / _NOISE_STEPS, 1) * ops.mean(scores, axis=1, keepdims=True)
        return scores + ops.roll(means, 1, axis=0) - ops.roll(means, 2, axis=0)

    def compute_output_shape(self, input_shape: tuple[int, ...]) -> tuple[int, ...]:
        return input_shape[0], input_shape[1] - 1, self.units


def dinov2(
    class_count: int,
    image_size: int = 224,
    backbone: str = "base",
    blocks: int = 12,
    healthy: str = "auto",
    task: str = SingleLabel.name,
    context_noise: float = 1.0,
    class_names: Sequence[str] = (),
) -> keras.Model:
    """
    Args:
        backbone: "small" or "base".
        blocks: How many of its 12 blocks to use. The head reads the last, and the one three quarters of the way up.
        healthy: The healthy classes, where `class_names` do not show them. Without any, every class has patches.
        task: For "grade", the head measures a diseased share in place of looking for the best patches.
        context_noise: How far training shifts a photo's scores by those of others: see `PatchScores`.
    """
    image = keras.Input((image_size, image_size, 3), name="image")
    outputs = dinov2_backbone.block_outputs(image, backbone, blocks)
    read = [
        layers.LayerNormalization(epsilon=1e-6, center=False, scale=False, name=f"read_{name}", **_FLOAT)(tokens)
        for name, tokens in (("middle", outputs[max(blocks * 3 // 4, 1) - 1]), ("last", outputs[-1]))
    ]
    tokens = layers.Concatenate(name=TOKENS, **_FLOAT)(read)
    names = list(class_names) or [str(index) for index in range(class_count)]
    well = [] if task == Grade.name else healthy_classes(names, healthy)
    # Several healthy classes can be told apart only by the whole photo, which then names the crop.
    # Otherwise the crop counts for nothing, and the class token only serves `unsure`.
    crops = crops_of(names, well) if len(well) > 1 else [0] * class_count
    members = np.eye(max(crops) + 1)[crops].T * (len(well) > 1)
    scores = PatchScores(2 if task == Grade.name else class_count, context_noise, name="scores", **_FLOAT)(tokens)
    return keras.Model(
        image, _head(tokens, scores, [float(name not in well) for name in names], members, task), name="dinov2"
    )


def _head(tokens: Tensor, scores: Tensor, has_patches: list[float], members: np.ndarray, task: str) -> Tensor:
    """`scores` has a column for each class, or for grades one for lesion and one for leaf."""
    evidence = layers.Rescaling(has_patches, name="evidence", **_FLOAT)
    if task == Grade.name:
        lesion, leaf = ops.split(scores, 2, axis=-1)
        pooled = _by_area(evidence(ops.tile(lesion, (1, 1, len(has_patches)))), leaf)
    else:
        pooled = _by_best_patches(evidence(scores))
    return layers.Add(name="logits", **_FLOAT)([pooled, _by_crop(tokens, members)])


def _by_best_patches(evidence: Tensor) -> Tensor:
    sizes = [max(round(share * evidence.shape[1]), 1) for share in _POOLED_SHARES]
    best, _ = ops.top_k(layers.Permute((2, 1), name="by_class", **_FLOAT)(evidence), max(sizes))
    weights = np.mean([(np.arange(max(sizes)) < size) / size for size in sizes], axis=0)
    return ops.sum(layers.Rescaling(weights.tolist(), name="rank_weights", **_FLOAT)(best), axis=-1)


def _by_area(evidence: Tensor, leaf: Tensor) -> Tensor:
    """A patch's scores say how much of it is diseased, and how much is leaf. The logits are lines in the log share."""
    area = ops.mean(ops.sigmoid(evidence + _START_LOG_AREA), axis=(1, 2))
    area /= 2 * ops.mean(ops.sigmoid(leaf), axis=(1, 2)) + 1e-3
    level = ops.expand_dims(_AREA_SCALE * (ops.log(area + 1e-6) - _START_LOG_AREA), -1)
    grades = layers.Dense(count := evidence.shape[-1], name="grades", **_FLOAT)
    logits = grades(level)
    grades.kernel.assign(_START_SLOPE / _AREA_SCALE * (np.arange(count)[None] - (count - 1) / 2))
    return logits


def _by_crop(tokens: Tensor, members: np.ndarray) -> Tensor:
    """`members` is (crop, class)."""
    # The class token, as the last block left it.
    first = layers.Reshape((2, -1), name="first_by_block", **_FLOAT)(
        layers.Cropping1D((0, tokens.shape[1] - 1), name="first_token", **_FLOAT)(tokens)
    )
    whole = layers.Flatten(name="class_token", **_FLOAT)(
        layers.Cropping1D((1, 0), name="first_of_last", **_FLOAT)(first)
    )
    crop = layers.Dense(len(members), kernel_initializer="zeros", name="crop", **_FLOAT)(_standardised(whole, "photo"))
    spread = layers.Dense(members.shape[1], use_bias=False, trainable=False, name="classes_of_crop", **_FLOAT)
    by_class = spread(crop)
    spread.set_weights([members])
    return by_class


def _standardised(x: Tensor, name: str) -> Tensor:
    options = {"momentum": _MOMENTUM, "epsilon": _EPSILON, "center": False, "scale": False}
    x = layers.BatchNormalization(name=f"{name}_norm", **options, **_FLOAT)(x)
    return layers.Rescaling(_INPUT_SCALE, name=f"{name}_scale", **_FLOAT)(x)


def _plain_scores(trained: keras.Model, settings: Settings) -> keras.Model:
    """The same function from Keras's own layers. It shares its backbone with `trained`."""
    tokens, fused = trained.get_layer(TOKENS).output, trained.get_layer("scores")
    patches = _standardised(layers.Cropping1D((1, 0), name="patches", **_FLOAT)(tokens), "patch")
    scores = layers.Dense(fused.units, name="scores", **_FLOAT)(patches)
    (members,) = trained.get_layer("classes_of_crop").get_weights()
    logits = _head(tokens, scores, trained.get_layer("evidence").scale, members, settings.task)
    model = keras.Model(trained.input, logits, name="dinov2")
    for layer in (layer for layer in model.layers if layer.name in ("photo_norm", "crop", "grades")):
        layer.set_weights(trained.get_layer(layer.name).get_weights())
    model.get_layer("scores").set_weights(fused.get_weights()[:2])
    model.get_layer("patch_norm").set_weights(fused.get_weights()[2:4])
    return model


def _fused_scores(kept: Weights, network: keras.Model, photos: Any) -> list[list[np.ndarray]]:
    """The crops are learnt afresh, since there may be others now."""
    weights = kept | {name: network.get_layer(name).get_weights() for name in ("crop", "classes_of_crop")}
    weights["scores"] = [*kept["scores"], *kept["patch_norm"], np.zeros(())]
    return [weights[layer.name] for layer in network.layers if layer.weights]


def _adjust(settings: Settings) -> dict[str, Any]:
    """These tasks ask more of the head, so it is held back less. A grade even depends on what covers the whole leaf."""
    if settings.task == SingleLabel.name:
        return {}
    # Smoothed targets would flatten the steps between grades.
    own = {"context_noise": 0.0, "label_smoothing": 0.0} if settings.task == Grade.name else {"context_noise": 0.4}
    return own | {"weight_decay": settings.weight_decay / 5}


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
        slow_backbone=True,
        classifier_layers=("grades" if settings.task == Grade.name else "scores",),
    )


_TUNED = TUNED | {
    "learning_rate": 0.2,
    "batch_size": 16,
    "min_steps": 60,
    "clip_norm": None,
    "weight_decay": 0.07,
}
DINOV2 = Architecture(
    build=dinov2,
    describe=_describe,
    backbone=Backbone(
        lambda settings: dinov2_backbone.WEIGHTS[str(settings.backbone)],
        dinov2_backbone.load_weights,
        dinov2_backbone.is_pretrained,
    ),
    reparameterise=_plain_scores,
    restore=_fused_scores,
    adjust=_adjust,
    # A few photos cannot tell a lesion from that much noise.
    small_set={"context_noise": 0.4},
    recipes={
        "quick": _TUNED | {"epochs": 5, "frozen_through": TOKENS, "views": 480},
        "full": _TUNED | {"epochs": 10, "augmentation": "field", "backbone_lr_multiplier": 2e-5},
    },
    smallest_image=28,
)
