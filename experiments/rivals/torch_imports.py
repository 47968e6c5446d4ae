"""timm and Zennit beside a CPU build of PyTorch. Both import torchvision, which nothing here uses."""

import sys
from typing import Any
from unittest.mock import MagicMock


def import_timm() -> Any:
    import torch

    for module in ("", ".ops", ".ops.misc", ".transforms", ".transforms.functional", ".datasets"):
        sys.modules[f"torchvision{module}"] = MagicMock(
            FrozenBatchNorm2d=type("Unused", (torch.nn.Module,), {}), ToTensor=object, RandomCrop=object
        )
    sys.modules["torchvision.models.feature_extraction"] = None  # type: ignore[assignment]
    import timm

    return timm


def zennit_composites(low: Any, high: Any) -> dict[str, Any]:
    """The five composites under our names. `low` and `high` bound the network's input."""
    sys.modules["zennit.torchvision"] = MagicMock()
    from zennit import composites

    return {
        "lrp-epsilon-plus": composites.EpsilonPlus(),
        "lrp-epsilon-plus-flat": composites.EpsilonPlusFlat(),
        "lrp-epsilon-gamma-box": composites.EpsilonGammaBox(low, high),
        "lrp-epsilon-alpha2-beta1-flat": composites.EpsilonAlpha2Beta1Flat(),
        "lrp-excitation-backprop": composites.ExcitationBackprop(),
    }
