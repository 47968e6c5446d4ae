"""The cheap methods beside a forward pass, and LRP beside Zennit."""

import subprocess
from collections.abc import Iterator
from functools import partial

from experiments.benchmarks.bench import Bench, Row, seconds
from plant_models.architectures.networks import build_network
from plant_models.architectures.registry import LRP_METHODS
from plant_models.backend import start
from plant_models.data.batches import collate
from plant_models.data.cache import Arrays
from plant_models.data.stream import prepared_photos
from plant_models.explanations.methods import heatmaps
from plant_models.explanations.subject import Case, Subject
from plant_models.training.recipes import resolve

_PHOTOS = 4


def measure(bench: Bench) -> Iterator[Row]:
    for model in ("plantxvit", "cbam-vgg16"):
        subject, batch = _subject(bench, model)
        cheap = partial(_explain, subject, batch, ("gradcam", "gradcam++", "attention"))
        ours, forward = (
            1000 * each / _PHOTOS for each in seconds(cheap, partial(subject.logits_of, batch["image"]), repeats=7)
        )
        yield Row(f"Grad-CAM, Grad-CAM++ and attention, {model}", "ms a photo", ours, "one forward pass", forward)

    (ours,) = seconds(partial(_explain, *_subject(bench, "vgg16"), LRP_METHODS), repeats=2)
    theirs = None
    if bench.rivals:
        output = subprocess.check_output([bench.rivals, "-m", "experiments.rivals.zennit_time", str(_PHOTOS)])
        theirs = 1000 * float(output) / _PHOTOS
    yield Row("five LRP composites, vgg16", "ms a photo", 1000 * ours / _PHOTOS, "five Zennit runs", theirs)


def _subject(bench: Bench, model: str) -> tuple[Subject, Arrays]:
    recipe = "paper" if model == "plantxvit" else "full"
    settings = resolve(model, {"recipe": recipe, "weights": "random", "precision": "float32"}, start())
    batch = collate([photo.arrays for photo in prepared_photos(bench.photos(_PHOTOS), settings.preparation)])
    return Subject(build_network(settings, 4), settings), batch


def _explain(subject: Subject, batch: Arrays, methods: tuple[str, ...]) -> None:
    case = Case(subject, batch, methods=methods)
    for method in methods:
        heatmaps(case, method)
