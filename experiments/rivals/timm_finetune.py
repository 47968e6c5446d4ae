"""Fine-tunes timm's MobileNetV3-Large for a given time, and saves its test predictions.

    python -m experiments.rivals.timm_finetune PHOTOS.npz SECONDS SEED OUT.npz

The photos are already decoded, and the schedule follows the clock, so all of the time goes to training and validation.
"""

import copy
import math
import sys
import time
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from experiments.rivals.torch_imports import import_timm

MODEL = "mobilenetv3_large_100.ra_in1k"
_BATCH, _RATE, _WARM_UP = 32, 1e-3, 0.2
_MEAN, _DEVIATION = (255 * torch.tensor(rgb)[:, None, None] for rgb in ([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]))


def clock() -> float:
    """Seconds as on an idle machine, so that other work on this one takes no time from the rival."""
    return time.process_time() / torch.get_num_threads()


def augmented(photo: Any, rng: np.random.Generator) -> Any:
    """Zooms, flips, turns and light, as PlantXViT-Lite gets."""
    size = photo.shape[-1]
    height, width = (size * rng.uniform(0.7, 1, 2)).astype(int)
    top, left = rng.integers(size - height + 1), rng.integers(size - width + 1)
    photo = functional.interpolate(photo[None, :, top : top + height, left : left + width], size, mode="bilinear")[0]
    photo = photo.flip([axis for axis in (1, 2) if rng.random() < 0.5]).float()
    photo = photo.transpose(1, 2) if rng.random() < 0.5 else photo
    return (photo * rng.uniform(0.8, 1.2)).clamp(max=255)


def logits_of(network: Any, photos: Any, half: bool) -> Any:
    with torch.autocast("cpu", torch.bfloat16, enabled=half):
        return network(((photos - _MEAN) / _DEVIATION).contiguous(memory_format=torch.channels_last)).float()


def predicted(network: Any, photos: Any, half: bool) -> Any:
    with torch.no_grad():
        return torch.cat([logits_of(network.eval(), some, half) for some in photos.split(_BATCH)])


def faster_in_bfloat16(network: Any, photos: Any) -> bool:
    times = {}
    for half in (False, True, False, True):
        began = clock()
        logits_of(copy.deepcopy(network), photos, half).sum().backward()
        times[half] = clock() - began
    return times[True] < times[False]


def finetune(data: Any, seconds: float, seed: int) -> dict[str, Any]:
    torch.manual_seed(seed)
    rng = np.random.default_rng(seed)
    photos, labels = torch.from_numpy(data["images"]).permute(0, 3, 1, 2), torch.from_numpy(data["labels"]).long()
    train, val, test = (np.flatnonzero(data["splits"] == part) for part in ("train", "val", "test"))
    network = import_timm().create_model(MODEL, pretrained=True, num_classes=int(labels.max()) + 1)
    # timm's own start for a head of a few classes is so large that the first epoch goes to undoing it.
    torch.nn.init.zeros_(network.classifier.weight)
    network = network.to(memory_format=torch.channels_last)
    half = faster_in_bfloat16(network, photos[:_BATCH])
    optimizer = torch.optim.AdamW(network.parameters(), _RATE, weight_decay=0.05, fused=True)

    began, steps, best = clock(), 0, (math.inf, 0.0, network)
    while clock() - began < seconds:
        for rows in np.array_split(rng.permutation(train), max(len(train) // _BATCH, 1)):
            if (done := (clock() - began) / seconds) >= 1:
                break
            share = min(done / _WARM_UP, (1 + math.cos(math.pi * max(done - _WARM_UP, 0) / (1 - _WARM_UP))) / 2)
            optimizer.param_groups[0]["lr"] = _RATE * share
            logits = logits_of(network.train(), torch.stack([augmented(photos[row], rng) for row in rows]), half)
            optimizer.zero_grad()
            functional.cross_entropy(logits, labels[rows], label_smoothing=0.05).backward()
            optimizer.step()
            steps += 1
        logits = predicted(network, photos[val], half)
        if (loss := float(functional.cross_entropy(logits, labels[val]))) < best[0]:
            best = loss, float((logits.argmax(1) == labels[val]).float().mean()), copy.deepcopy(network)
    taken = clock() - began
    probabilities = predicted(best[2], photos[test], False).softmax(1)
    return {
        "correct": (probabilities.argmax(1) == labels[test]).numpy(),
        "probabilities": probabilities.numpy(),
        "val_accuracy": best[1],
        "seconds": taken,
        "epochs": steps / max(len(train) // _BATCH, 1),
    }


if __name__ == "__main__":
    np.savez(sys.argv[4], **finetune(dict(np.load(sys.argv[1])), float(sys.argv[2]), int(sys.argv[3])))
