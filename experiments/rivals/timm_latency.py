"""Prints the median seconds that a network takes for one photo in eager PyTorch, at its best layout: NETWORK."""

import json
import sys
import timeit
from functools import partial
from statistics import median

import torch

from experiments.rivals.timm_finetune import MODEL
from experiments.rivals.torch_imports import import_timm

_NETWORKS = {
    "mobilenet": partial(import_timm().create_model, MODEL),
    "dinov2-small": partial(import_timm().create_model, "vit_small_patch14_dinov2", img_size=224),
}


def seconds(name: str, layout: torch.memory_format) -> float:
    network = _NETWORKS[name](num_classes=4).eval().to(memory_format=layout)
    photo = torch.randn(1, 3, 224, 224).contiguous(memory_format=layout)
    with torch.inference_mode():
        return median(timeit.repeat(partial(network, photo), repeat=30, number=1))


if __name__ == "__main__":
    layouts = torch.contiguous_format, torch.channels_last
    print(json.dumps({"seconds": min(seconds(sys.argv[1], layout) for layout in layouts)}))
