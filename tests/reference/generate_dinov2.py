"""Writes dinov2.npz: what the publisher's model gives for seeded noise. It needs torch and transformers."""

from pathlib import Path

import numpy as np
import torch
from transformers import AutoModel

image = np.random.default_rng(0).integers(0, 256, (1, 70, 70, 3), np.uint8)
pixels = (image / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
arrays = {"image": image}
for size in ("small", "base"):
    model = AutoModel.from_pretrained(f"facebook/dinov2-{size}").eval()
    with torch.no_grad():
        states = model(torch.from_numpy(pixels).permute(0, 3, 1, 2).float(), output_hidden_states=True).hidden_states
    tokens = [torch.nn.functional.layer_norm(states[block], states[block].shape[-1:], eps=1e-6) for block in (9, 12)]
    arrays[size] = torch.cat(tokens, -1)[..., ::16].numpy()
np.savez_compressed(Path(__file__).with_name("dinov2.npz"), **arrays)
