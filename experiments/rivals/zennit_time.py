"""Prints the seconds that Zennit takes for its five composites on VGG16 with a pooled head, at 224 pixels."""

import sys
import time

import torch
from torch import nn

from experiments.rivals.torch_imports import zennit_composites


def vgg16() -> nn.Module:
    layers: list[nn.Module] = []
    channels = 3
    for filters, convolutions in ((64, 2), (128, 2), (256, 3), (512, 3), (512, 3)):
        for _ in range(convolutions):
            layers += [nn.Conv2d(channels, filters, 3, padding=1), nn.ReLU()]
            nn.init.kaiming_normal_(layers[-2].weight)
            channels = filters
        layers.append(nn.MaxPool2d(2))
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, 4)).eval().requires_grad_(False)


def five_composites(network: nn.Module, photos: int) -> float:
    began = time.perf_counter()
    for composite in zennit_composites(-3.0, 3.0).values():
        x = torch.randn(photos, 3, 224, 224, requires_grad=True)
        with composite.context(network) as modified:
            torch.autograd.grad(modified(x), x, torch.eye(4)[[0] * photos])
    return time.perf_counter() - began


if __name__ == "__main__":
    network = vgg16()
    print(min(five_composites(network, int(sys.argv[1])) for _ in range(2)))
