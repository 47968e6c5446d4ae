"""Makes the fixtures of format 1: `stored.tar.xz`, `pictures/` and `answers.csv`.

They show what release 0.3.0 wrote, so run this only with that release's source (commit c8d529e):

    PYTHONPATH=RELEASE python tests/reference/format-1/make.py

The archive holds the drawn `leaves/`, a run of each model family, each export format, a sweep and some heatmaps.
The networks have their real shapes, but most channels of their wide layers are held at zero, which xz packs well.
"""

import os
import tarfile
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from PIL import Image, ImageOps

import plant_models
from plant_models import backend
from plant_models.data.sample import draw_leaf
from plant_models.data.sources import read_source

HERE = Path(__file__).parent.absolute()
# A cast for each class, so that a few steps of training give confident answers.
CASTS = {"healthy": (0.7, 1.3, 0.7), "rust": (1.6, 0.9, 0.6), "scab": (0.7, 0.7, 1.6)}
IMAGE = {"recipe": "full", "weights": "random", "precision": "float32", "augmentation": "none", "image_size": 32}
GRAPH = {"recipe": "quick", "image_size": 32, "segments": 12}
RUNS = {
    "gcn-gat": GRAPH | {"epochs": 8},
    "plantxvit-lite": IMAGE | {"epochs": 20},
    "plantxvit": IMAGE | {"epochs": 8, "image_size": 40},
    "cbam-vgg16": IMAGE | {"epochs": 20, "learning_rate": 1e-3},
    "efficientnetv2-b0": IMAGE | {"epochs": 70, "learning_rate": 3e-3},
}
EXPORTS = {
    "lite-savedmodel": ("plantxvit-lite", "savedmodel", False),
    "lite.tflite": ("plantxvit-lite", "litert", False),
    "lite-quantised.tflite": ("plantxvit-lite", "litert", True),
    "lite.onnx": ("plantxvit-lite", "onnx", False),
    "graph-savedmodel": ("gcn-gat", "savedmodel", False),
}


def leaf(label, seed):
    photo, _ = draw_leaf(label, np.random.default_rng(seed))
    return Image.fromarray((photo * CASTS[label]).clip(0, 255).astype(np.uint8)).resize((44, 36))


def draw():
    pictures = HERE / "pictures"
    pictures.mkdir(exist_ok=True)
    for number, label in enumerate(CASTS):
        Path("leaves", label).mkdir(parents=True)
        for index in range(20):
            leaf(label, [number, index]).save(f"leaves/{label}/{label}{index}.png")
        leaf(label, [number, 100]).save(pictures / f"{label}.png")
    ImageOps.invert(leaf("rust", 101)).save(pictures / "inverted.png")
    Image.fromarray(np.random.default_rng(0).integers(0, 2, (36, 44, 3), np.uint8) * 255).save(pictures / "noise.png")
    return sorted(pictures.iterdir())


def thin(network):
    """Keeps one channel in 8, 16 or 32 along each long axis of the weights, before and during training."""
    for variable in network.trainable_variables:
        mask = np.ones(variable.shape, np.float32)
        for axis, size in enumerate(variable.shape):
            if size > 40:
                step = 8 if size <= 128 else 16 if size <= 512 else 32
                np.moveaxis(mask, axis, 0)[np.arange(size) % step > 0] = 0
        # Fewer inputs need larger weights for the signal to keep its size.
        gain = np.sqrt(mask[..., 0].size / mask[..., 0].sum()) if mask.ndim > 1 and mask.shape[-1] > 1 else 1
        variable.assign(variable.numpy() * mask * np.float32(gain))
        variable.constraint = lambda weights, mask=mask: weights * mask
    return network


def anonymous(member):
    member.uid = member.gid = member.mtime = 0
    member.uname = member.gname = ""
    return member


def make():
    backend.start()
    from plant_models.architectures import networks

    build = networks.build_network
    networks.build_network = lambda *arguments: thin(build(*arguments))
    # With so few channels and validation photos, 8-bit weights move many photos past the limit of `unsure`.
    import_module("plant_models.workflows.export").LEAST_STATUS_AGREEMENT = 0
    pictures = draw()
    source = replace(read_source("leaves"), location="leaves")  # so that no path of the machine is stored
    for model, options in RUNS.items():
        plant_models.train(source, model, model, figures=False, batch_size=8, **options)
    for name, (model, kind, quantise) in EXPORTS.items():
        plant_models.export(model, kind, name, quantise=quantise)
    plant_models.sweep(source, "sweep", "gcn", seeds=1, epochs=1, **GRAPH)
    plant_models.explain("gcn-gat", "leaves/rust/rust0.png", "heatmaps")

    rows = [
        {"model": name, "picture": answer.photo.path.name, "status": answer.status, "distance": answer.distance}
        | {f"p_{label}": p for label, p in zip(CASTS, answer.probabilities, strict=True)}
        for name in (*RUNS, *EXPORTS)
        for answer in plant_models.Predictor.open(name).answers(pictures)
    ]
    pd.DataFrame(rows).to_csv(HERE / "answers.csv", index=False, float_format="%.7g")
    with tarfile.open(HERE / "stored.tar.xz", "w:xz", preset=6) as archive:
        for name in sorted(os.listdir()):
            archive.add(name, filter=anonymous)


if __name__ == "__main__":
    assert plant_models.__version__ == "0.3.0"
    with TemporaryDirectory() as scratch:
        os.chdir(scratch)
        make()
