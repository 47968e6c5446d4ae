"""What a model takes: a picture or a superpixel graph, and the record of how a photo becomes one."""

from dataclasses import dataclass


@dataclass(frozen=True)
class InputKind:
    augmentations: tuple[str, ...]
    inference_size: int  # the photos that go through a network at once when only predicting
    fixed_shape: bool  # which LiteRT, ONNX and half precision need


# A few pictures fit a CPU's caches better than many.
IMAGE = InputKind(("none", "flips", "crops", "strong", "field", "whole"), inference_size=4, fixed_shape=True)
GRAPH = InputKind(("none", "edges"), inference_size=64, fixed_shape=False)
# The input of a graph model that marks its real nodes with 1, and the padding with 0.
NODE_MASK = "present"


@dataclass(frozen=True)
class Preprocessing:
    """How a photo becomes a model's input. Runs and exports record it, and replay it from that record."""

    size: int
    clahe: bool = False
    segments: int | None = None  # set for a graph model
    node_features: str | None = None  # "rgb" or "rich"

    @property
    def kind(self) -> InputKind:
        return GRAPH if self.segments else IMAGE
