"""What other code needs to know about a network. It is plain data, and every run stores its own."""

from dataclasses import dataclass
from typing import Any, Literal

# The layer whose output is the pooled features, in every built-in model.
EMBEDDING_LAYER = "embedding"


@dataclass(frozen=True)
class Pretrained:
    repository: str  # on huggingface.co
    revision: str  # a commit, so that the weights never change
    licence: str


@dataclass(frozen=True, kw_only=True)
class ModelSpec:
    heatmap_layer: str | None  # for Grad-CAM; None where no layer has a map
    ood_layers: tuple[str, ...]  # their pooled outputs tell whether a photo is like the training photos
    # DINOv2 was trained so that angles mean likeness. Other networks' features must be whitened first.
    ood_metric: Literal["mahalanobis", "cosine"] = "mahalanobis"
    embedding_layer: str = EMBEDDING_LAYER
    default_method: str = "gradcam"
    attention_kind: Literal["gates", "rollout", "edges"] | None = None
    attention_layers: tuple[str, ...] = ()
    patch_pixels: int = 1  # patches of this side tile the photo from its top left, and may leave a strip over
    evidence_layer: str | None = None  # gives each patch's score for each class, of which the logits are made
    cached_layer: str | None = None  # every output follows cheaply from its own, which is worth keeping in the cache
    # It gets only one kind of view, and its test photos too are scored through the cache.
    slow_backbone: bool = False
    classifier_layers: tuple[str, ...] = ()  # with a column for each class; by default, the last with weights
    pretrained: Pretrained | None = None

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> ModelSpec:
        values = {name: tuple(value) if isinstance(value, list) else value for name, value in record.items()}
        return cls(**values | {"pretrained": values.get("pretrained") and Pretrained(**values["pretrained"])})  # type: ignore[arg-type]
