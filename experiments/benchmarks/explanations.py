"""Each method beside tf-explain or lime, LRP beside Zennit, and the cheap methods beside a forward pass."""

import subprocess
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from experiments.benchmarks.arithmetic import WITH_STOPWATCH, matmul_rate
from experiments.benchmarks.bench import LARGE, SMALL, Bench, Cost, Row, call_row, command_row, plainly, seconds
from experiments.benchmarks.predicting import outside_row
from plant_models.architectures.cost import layer_flops
from plant_models.architectures.networks import build_network
from plant_models.architectures.registry import LRP_METHODS, architecture_of
from plant_models.backend import start
from plant_models.data.batches import collate
from plant_models.data.cache import Arrays
from plant_models.data.stream import prepared_photos
from plant_models.explanations.methods import heatmaps
from plant_models.explanations.subject import Case, Subject
from plant_models.training.recipes import resolve

_MODEL = "plantxvit-lite"
_BATCH = 4
# Each method's rival, or the nearest thing to it, and the photos of its large job.
_RIVALS = {
    "gradcam": ("GradCAM", 100),
    "gradcam++": ("GradCAM", 100),
    "attention": ("GradCAM", 100),
    "lrp-epsilon-gamma-box": ("GradientsInputs", 100),
    "smoothgrad": ("SmoothGrad", 40),
    "integrated-gradients": ("IntegratedGradients", 20),
    "occlusion": ("OcclusionSensitivity", 10),
    "lime": ("lime", 10),
}


def measure(bench: Bench) -> Iterator[Row]:
    run, one = bench.run(_MODEL).folder, bench.linked(1)
    theirs: dict[str, tuple[Cost | None, Cost | None]] = {}
    for method, (rival, count) in _RIVALS.items():
        what, against, many = (
            f"explain {method}",
            rival if rival == "lime" else f"tf-explain {rival}",
            bench.linked(count),
        )
        if rival not in theirs:
            theirs[rival] = _rival(bench, rival, one), _rival(bench, rival, many)
        options = {"out": "maps", "method": method}
        yield command_row(what, "1", bench.by_command("explain", run, one, **options), against, theirs[rival][0])
        yield call_row(what, str(count), bench.by_call("explain", run, many, **options), against, theirs[rival][1])

    for count in (SMALL // 10, LARGE):
        arguments = bench.run("plantxvit").folder, bench.linked(count)
        cost = bench.by_command("explain", *arguments, launcher=WITH_STOPWATCH, out="maps")
        what, size = "explain plantxvit, default method", f"{count:,}"
        yield outside_row(what, size, cost) if count == LARGE else command_row(what, size, cost, "", None)
    yield from _maps_alone(bench)


def _rival(bench: Bench, rival: str, photos: Path) -> Cost | None:
    arguments = [rival, bench.run(_MODEL).model_file, architecture_of(_MODEL).heatmap_layer, photos, bench.folder()]
    if rival == "lime":
        if not bench.rivals:
            return None
        # It is pure Python and needs the Keras model, so it is borrowed from the rivals' environment.
        where = "import sysconfig; print(sysconfig.get_path('purelib'), end='')"
        arguments.append(subprocess.check_output([bench.rivals, "-c", where], text=True))
    return plainly("explain", *arguments)


def _maps_alone(bench: Bench) -> Iterator[Row]:
    size, unit = f"{_BATCH}, prepared", "ms a photo"
    for model in ("plantxvit", "cbam-vgg16"):
        subject, batch = _subject(bench, model)
        cheap = partial(_explain, subject, batch, ("gradcam", "gradcam++", "attention"))
        ours, forward = (
            1e3 * each / _BATCH for each in seconds(cheap, partial(subject.logits_of, batch["image"]), repeats=7)
        )
        share = sum(layer_flops(subject.model, subject.settings.preprocessing).values()) / (ours / 1e3) / matmul_rate()
        yield Row(
            f"both Grad-CAMs and attention, {model}", size, unit, ours, "a forward pass", forward, matmul_share=share
        )

    (ours,) = seconds(partial(_explain, *_subject(bench, "vgg16"), LRP_METHODS), repeats=1)
    theirs = None
    if bench.rivals:
        theirs = (
            1000
            * float(subprocess.check_output([bench.rivals, "-m", "experiments.rivals.zennit_time", str(_BATCH)]))
            / _BATCH
        )
    yield Row("five LRP composites, vgg16", size, unit, 1000 * ours / _BATCH, "Zennit", theirs)


def _subject(bench: Bench, model: str) -> tuple[Subject, Arrays]:
    recipe = "paper" if model == "plantxvit" else "full"
    settings = resolve(model, {"recipe": recipe, "weights": "random", "precision": "float32"}, start())
    batch = collate([photo.arrays for photo in prepared_photos(bench.photos(_BATCH), settings.preprocessing)])
    return Subject(build_network(settings, 4), settings), batch


def _explain(subject: Subject, batch: Arrays, methods: tuple[str, ...]) -> None:
    case = Case(subject, batch, methods=methods)
    for method in methods:
        heatmaps(case, method)
