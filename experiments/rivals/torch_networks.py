"""PlantXViT and CBAM-VGG16 in PyTorch, layer for layer as our `full` recipe trains them, for timing alone."""

from typing import Any

import torch
from torch import nn
from torch.nn import functional

_VGG_BLOCKS = ((3, 64, 2), (64, 128, 2), (128, 256, 3), (256, 512, 3), (512, 512, 3))
_BRANCHES = (((1, 1),), ((1, 1), (3, 1), (1, 3)), ((1, 1), (3, 1), (1, 3), (3, 1), (1, 3)))


def _convolutions(channels: int, filters: int, kernels: Any) -> list[nn.Module]:
    layers: list[nn.Module] = []
    for number, kernel in enumerate(kernels):
        layers += [nn.Conv2d(filters if number else channels, filters, kernel, padding="same"), nn.ReLU()]
        nn.init.kaiming_normal_(layers[-2].weight)
    return layers


def _vgg_block(channels: int, filters: int, count: int) -> list[nn.Module]:
    return [*_convolutions(channels, filters, [3] * count), nn.MaxPool2d(2)]


class _Cbam(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.mlp = nn.Sequential(nn.Linear(channels, channels // 8), nn.ReLU(), nn.Linear(channels // 8, channels))
        self.conv = nn.Conv2d(2, 1, 7, padding=3, bias=False)

    def forward(self, x: Any) -> Any:
        x = 2 * x * (self.mlp(x.mean((2, 3))) + self.mlp(x.amax((2, 3)))).sigmoid()[..., None, None]
        strength = functional.instance_norm(torch.stack([x.mean(1), x.amax(1)], 1), eps=1e-3)
        return 2 * x * self.conv(strength).sigmoid()


class _Transformer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.heads, self.merge = nn.Sequential(nn.LayerNorm(16), nn.Linear(16, 3 * 64)), nn.Linear(64, 16)
        self.mlp = nn.Sequential(nn.LayerNorm(16), nn.Linear(16, 32), nn.GELU(), nn.Linear(32, 16))

    def forward(self, x: Any) -> Any:
        query, key, value = self.heads(x).unflatten(-1, (3, 4, 16)).permute(2, 0, 3, 1, 4)
        x = x + self.merge(functional.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2))
        return x + self.mlp(x)


class PlantXViT(nn.Module):
    def __init__(self, classes: int) -> None:
        super().__init__()
        self.stem = nn.Sequential(*_vgg_block(*_VGG_BLOCKS[0]), *_vgg_block(*_VGG_BLOCKS[1]))
        pooled = nn.Sequential(nn.MaxPool2d(3, 1, 1), *_convolutions(128, 128, [1]))
        self.branches = nn.ModuleList([*(nn.Sequential(*_convolutions(128, 128, each)) for each in _BRANCHES), pooled])
        self.project = nn.Sequential(nn.BatchNorm2d(512), nn.Conv2d(512, 16, 1))
        self.positions = nn.Parameter(torch.zeros(121, 16))
        self.blocks = nn.Sequential(*(_Transformer() for _ in range(4)), nn.LayerNorm(16))
        self.logits = nn.Linear(16, classes)

    def forward(self, x: Any) -> Any:
        x = self.stem(x)
        x = self.project(torch.cat([functional.avg_pool2d(branch(x), 5) for branch in self.branches], 1))
        return self.logits(self.blocks(x.flatten(2).transpose(1, 2) + self.positions).mean(1))


def cbam_vgg16(classes: int) -> nn.Module:
    blocks = (layer for block in _VGG_BLOCKS for layer in (*_vgg_block(*block), _Cbam(block[1])))
    return nn.Sequential(*blocks, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, classes))
