"""Prints the seconds a photo of a training step in bfloat16 with `torch.compile`: MODEL BATCH STEPS CLASSES.

One batch stays on the device and is not augmented, so this is the best that a PyTorch loop could do.
"""

import json
import sys
import time

import torch
from torch.nn import functional

from experiments.rivals.torch_networks import PlantXViT, cbam_vgg16

_WARM_UP = 3


def step_time(model: str, batch: int, steps: int, classes: int) -> dict[str, float]:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    torch.backends.cudnn.benchmark = True
    network = PlantXViT(classes) if model == "plantxvit" else cbam_vgg16(classes)
    network = network.to(device, memory_format=torch.channels_last)
    optimizer, compiled = torch.optim.AdamW(network.parameters(), 1e-5, fused=True), torch.compile(network)
    photos = torch.randn(batch, 3, 224, 224, device=device).contiguous(memory_format=torch.channels_last)
    labels = torch.randint(classes, (batch,), device=device)

    def train(count: int) -> float:
        began = time.perf_counter()
        for _ in range(count):
            with torch.autocast(device, torch.bfloat16):
                loss = functional.cross_entropy(compiled(photos), labels)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        loss.item()  # waits for the device
        return time.perf_counter() - began

    train(_WARM_UP)
    parameters = sum(weight.numel() for weight in network.parameters())
    return {"seconds_a_photo": train(steps) / steps / batch, "parameters": parameters}


if __name__ == "__main__":
    print(json.dumps(step_time(sys.argv[1], *map(int, sys.argv[2:]))))
