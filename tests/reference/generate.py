"""Writes timm.npz and zennit.npz: what those libraries compute, for our tests to compare with.

Run it in an environment of its own (see docs/architecture.md): python tests/reference/generate.py
"""

import sys
from pathlib import Path

import numpy as np
import torch
from torch import nn

HERE = Path(__file__).parent
sys.path.insert(0, str(HERE.parent.parent))

from experiments.rivals.torch_imports import import_timm, zennit_composites  # noqa: E402


def timm_features():
    timm = import_timm()
    image = np.random.default_rng(0).integers(0, 256, (1, 8, 8, 3), np.uint8).repeat(8, 1).repeat(8, 2)

    def scaled(model):
        mean, deviation = model.pretrained_cfg["mean"], model.pretrained_cfg["std"]
        return torch.tensor((image / 255 - mean) / deviation, dtype=torch.float32).permute(0, 3, 1, 2)

    vgg = timm.create_model("vgg16.tv_in1k", pretrained=True).eval()
    efficientnet = timm.create_model("tf_efficientnetv2_b0.in1k", pretrained=True).eval()
    mobilenet = timm.create_model("mobilenetv3_large_100.ra_in1k", pretrained=True).eval()
    lite_stem = nn.Sequential(mobilenet.conv_stem, mobilenet.bn1, mobilenet.blocks[:5])
    with torch.no_grad():
        features = {
            "plantxvit": vgg.features[:10](scaled(vgg)),
            # Ours is timm's network on the upside-down photo.
            "plantxvit-lite": lite_stem(scaled(mobilenet).flip(2, 3)).flip(2, 3),
            "cbam-vgg16": vgg.features(scaled(vgg)),
            "efficientnetv2-b0": efficientnet.forward_features(scaled(efficientnet)),
        }
    sampled = {name: value.permute(0, 2, 3, 1)[:, ::3, ::3].numpy() for name, value in features.items()}
    np.savez_compressed(HERE / "timm.npz", image=image, **sampled)


def zennit_relevances():
    from_pixels = 1 / 127.5, -1.0
    torch.manual_seed(0)
    network = nn.Sequential(
        nn.Conv2d(3, 6, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2),
        nn.Conv2d(6, 8, 3, padding=1), nn.ReLU(),
        nn.Conv2d(8, 8, 3, padding=1), nn.ReLU(), nn.AvgPool2d(2),
        nn.Flatten(), nn.Linear(72, 10), nn.ReLU(), nn.Linear(10, 3),
    )  # fmt: skip
    for layer in network:
        if hasattr(layer, "weight"):
            nn.init.kaiming_normal_(layer.weight)
    image = np.random.default_rng(0).integers(0, 256, (2, 12, 12, 3)).astype(np.float32)
    arrays = {"image": image, "targets": np.array([2, 0], np.int32)}
    arrays |= {f"weight{index:02}": value.detach().numpy() for index, value in enumerate(network.parameters())}
    for name, composite in zennit_composites(-1.0, 1.0).items():
        x = torch.tensor(image * from_pixels[0] + from_pixels[1]).permute(0, 3, 1, 2).requires_grad_()
        with composite.context(network) as modified:
            (relevance,) = torch.autograd.grad(modified(x), x, torch.eye(3)[arrays["targets"].tolist()])
        arrays[name] = relevance.permute(0, 2, 3, 1).numpy()
    np.savez_compressed(HERE / "zennit.npz", **arrays)


if __name__ == "__main__":
    timm_features()
    zennit_relevances()
