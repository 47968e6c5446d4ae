"""Prints the median seconds that timm's MobileNetV3-Large takes for one photo in eager PyTorch, at its best layout."""

import json
import timeit
from functools import partial
from statistics import median

import torch

from experiments.rivals.timm_finetune import MODEL
from experiments.rivals.torch_imports import import_timm


def seconds(layout: torch.memory_format) -> float:
    network = import_timm().create_model(MODEL, num_classes=4).eval().to(memory_format=layout)
    photo = torch.randn(1, 3, 224, 224).contiguous(memory_format=layout)
    with torch.inference_mode():
        return median(timeit.repeat(partial(network, photo), repeat=100, number=1))


if __name__ == "__main__":
    print(json.dumps({"seconds": min(seconds(torch.contiguous_format), seconds(torch.channels_last))}))
