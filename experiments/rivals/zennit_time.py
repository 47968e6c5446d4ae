"""Prints the seconds that Zennit takes for its five composites on VGG16 with a pooled head, at 224 pixels."""

import sys
import time

import torch
from torch import nn

from experiments.rivals.torch_imports import zennit_composites
from experiments.rivals.torch_networks import vgg16


def five_composites(network: nn.Module, photos: int) -> float:
    began = time.perf_counter()
    for composite in zennit_composites(-3.0, 3.0).values():
        x = torch.randn(photos, 3, 224, 224, requires_grad=True)
        with composite.context(network) as modified:
            torch.autograd.grad(modified(x), x, torch.eye(4)[[0] * photos])
    return time.perf_counter() - began


if __name__ == "__main__":
    network = vgg16(4, gated=False).eval().requires_grad_(False)
    print(min(five_composites(network, int(sys.argv[1])) for _ in range(2)))
