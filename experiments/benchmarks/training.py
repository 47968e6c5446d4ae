"""Training each model by its default recipe, and a sweep, beside plain Keras `fit` and a timm fine-tune."""

from collections.abc import Iterator
from dataclasses import replace

from experiments.benchmarks.arithmetic import matmul_rate
from experiments.benchmarks.bench import LARGE, SMALL, Bench, Row, call_row, command_row, plainly
from experiments.compare_lite import finetune_timm
from plant_models import Run
from plant_models.architectures.networks import build_network
from plant_models.architectures.registry import ARCHITECTURES
from plant_models.backend import start
from plant_models.data.sources import read_source
from plant_models.training.estimate import step_flops
from plant_models.training.recipes import resolve
from plant_models.training.stages import stages_of

_EPOCHS = 3
_TIMM_SECONDS = 20


def measure(bench: Bench) -> Iterator[Row]:
    for model in ARCHITECTURES:
        build_network(resolve(model, {}, start()), 2)  # fetches its weights before anything is timed
        yield from _train(bench, model, SMALL)
    for model in ("plantxvit-lite", "gcn-gat"):
        yield from _train(bench, model, LARGE)

    for model, count in (("plantxvit", SMALL), ("gcn-gat", LARGE // 2)):
        folder = bench.linked(count)
        theirs = plainly("train", model, folder, 2, 2, bench.folder())
        options = {"out": "sweep", "model": model, "seeds": 2, "epochs": 2}
        what, size = f"sweep {model}", f"{count}, 2 runs of 2 epochs"
        yield from bench.both_ways(what, size, "plain fit", theirs, "sweep", folder, **options)


def epoch_row(what: str, size: str, run: Run, seconds: float) -> Row:
    """For an epoch of `run`'s first stage that took `seconds`."""
    a_photo = seconds / run.metrics.loc["train", "n"]
    share = step_flops(run.settings, stages_of(run.settings)[0]) / a_photo / matmul_rate(run.settings.precision)
    return Row(what, size, "ms a photo", 1000 * a_photo, matmul_share=share)


def _train(bench: Bench, model: str, count: int) -> Iterator[Row]:
    what, size, folder, out = f"train {model}", f"{count:,}, {_EPOCHS} epochs", bench.linked(count), bench.folder()
    options = {"model": model, "epochs": _EPOCHS, "figures": False}
    theirs = plainly("train", model, folder, _EPOCHS, 1, bench.folder())
    yield command_row(what, size, bench.by_command("train", folder, out=out, **options), "plain fit", theirs)
    if count == LARGE:
        yield call_row(what, size, bench.by_call("train", folder, out="run", **options), "plain fit", theirs)

    run = Run.open(out)
    photos = run.metrics.loc["train", "n"]
    # The faster of the later epochs: the others include tracing or, for VGG16, training the frozen layers too.
    row = epoch_row(f"an epoch of {model}", f"{count:,}", run, run.table("history")["seconds"][1:].min())
    yield replace(row, against="plain fit", theirs=1000 * theirs.told["seconds_a_photo"])
    if bench.rivals and (model, count) == ("plantxvit-lite", LARGE):
        timm = finetune_timm(bench.rivals, read_source(folder), run, _TIMM_SECONDS, bench.folder() / "timm.npz")
        yield replace(row, against="timm MobileNetV3-Large", theirs=1000 * timm["seconds"] / timm["epochs"] / photos)
