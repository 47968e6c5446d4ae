import gc
import logging
import os
import shutil
import subprocess
import sys
import tarfile
from importlib import import_module
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
from filelock import FileLock
from hypothesis import settings
from PIL import Image

from plant_models.devices import Device
from plant_models.evaluation import intervals

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")

TINY = {
    "min_steps": 1,
    "cross_validation": "off",
    "views": 0,
    "weights": "random",
    "image_size": 40,
    "epochs": 2,
    "batch_size": 8,
    "precision": "float32",
    "recipe": "quick",
}
# Random weights freeze nothing unless asked.
FROZEN = TINY | {"frozen_through": "block2_pool", "blocks": 1}
FROZEN_VGG16 = TINY | {"image_size": 32, "frozen_through": "block3_pool", "unfrozen_epochs": 1}
CPU = Device("tensorflow", "test", gpus=0, cores=2, bfloat16=False)
REPOSITORY = Path(__file__).parent.parent


def pytest_configure(config):
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    os.environ["KERAS_BACKEND"] = "tensorflow"
    # Tiny networks take a few steps, so optimising their machine code costs far more than it saves.
    os.environ["XLA_FLAGS"] = "--xla_backend_optimization_level=0"
    if "PYTEST_XDIST_WORKER" in os.environ:
        # The workers have a core each. Threads that wait for one another would only waste it.
        os.environ.update(dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "TF_NUM_INTRAOP_THREADS"), "1"))
    gc.set_threshold(100_000)  # as the command does: tracing makes millions of objects that live on
    if not config.getoption("numprocesses", None):  # the process that only deals tests out needs no Keras
        import_module("plant_models.backend")


@pytest.fixture(scope="session")
def shared(tmp_path_factory):
    """A folder that all workers see, so that each run is trained once."""
    own = tmp_path_factory.getbasetemp()
    return own.parent if "PYTEST_XDIST_WORKER" in os.environ else own


def trained_once(data, model, folder, **options):
    import plant_models

    with FileLock(f"{folder}.lock"):
        plant_models.train(data, model, folder, **options)
        # Tests write into their runs, so each worker has its own copy.
        return plant_models.Run.open(shutil.copytree(folder, f"{folder}-{os.getpid()}"))


@pytest.fixture(scope="session", autouse=True)
def cache(shared):
    os.environ["PLANT_MODELS_CACHE"] = str(folder := shared / "cache")
    return folder


@pytest.fixture(scope="session", autouse=True)
def less_work():
    """Most tests' photos are few, and cross-validating them would take six trainings. A few views do for them too."""
    with (
        patch("plant_models.workflows.split_plan.SMALL_CLASS", 0),
        patch("plant_models.workflows.calibrating._TRAINING_VIEWS", 24),
        patch("plant_models.workflows.calibrating._RESAMPLED_VIEWS", 8),
    ):
        yield


@pytest.fixture(scope="session", autouse=True)
def few_resamples():
    """Yields the usual number, for the tests that judge the intervals."""
    usual = intervals._RESAMPLES
    with patch.object(intervals, "_RESAMPLES", 50):
        yield usual


@pytest.fixture(scope="session", autouse=True)
def no_early_litert_copy():
    """Converting takes longer than a tiny run does. A test that predicts gets its copy then."""
    with patch("plant_models.workflows.train.litert_copy"):
        yield


@pytest.fixture
def messages(caplog):
    """What the product said."""
    logging.getLogger("plant_models").addHandler(caplog.handler)
    yield caplog
    logging.getLogger("plant_models").removeHandler(caplog.handler)


@pytest.fixture(scope="session")
def leaves(shared):
    """48 drawn leaves in `photos/CLASS/`, and their `masks/`."""
    from plant_models.data.sample import write_sample

    with FileLock(shared / "leaves.lock"):
        if not (folder := shared / "leaves").exists():
            write_sample(folder, per_class=12, seed=1)
    return folder


@pytest.fixture(scope="session")
def run(leaves, shared):
    return trained_once(leaves / "photos", "plantxvit", shared / "run", figures=False, **FROZEN)


@pytest.fixture(scope="session")
def lite_run(shared):
    """With the LiteRT copy that `train` makes."""
    from plant_models.deploy.inference import litert_copy

    options = TINY | {"image_size": 48, "epochs": 3, "blocks": 1, "frozen_through": "block2_2_add", "figures": False}
    with patch("plant_models.workflows.train.litert_copy", litert_copy):
        return trained_once("sample", "plantxvit-lite", shared / "lite", **options)


@pytest.fixture(scope="session")
def graph_run(leaves, shared):
    options = {"image_size": 48, "segments": 20, "epochs": 2, "min_steps": 1, "figures": False}
    return trained_once(leaves / "photos", "gcn-gat", shared / "graph", **options)


@pytest.fixture(scope="session")
def cbam_run(leaves, shared):
    options = FROZEN_VGG16 | {"figures": False}
    return trained_once(leaves / "photos", "cbam-vgg16", shared / "cbam", **options)


@pytest.fixture(scope="session")
def format_1(tmp_path_factory):
    """What release 0.3.0 wrote; see `reference/format-1/make.py`. Copy a part before changing it."""
    with tarfile.open(REPOSITORY / "tests/reference/format-1/stored.tar.xz") as archive:
        archive.extractall(folder := tmp_path_factory.mktemp("format-1"), filter="data")
    return folder


def probabilities(table):
    return table.filter(regex="^p_").to_numpy()


def command(*arguments, without=()):
    """Runs the command line, perhaps as if the packages in `without` were not installed."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("TF_")}
    script = f"import sys; sys.modules.update({dict.fromkeys(without)}); from plant_models.cli import main; main()"
    return subprocess.run(
        [sys.executable, "-c", script, *map(str, arguments)], capture_output=True, text=True, env=environment
    )


def cli(*arguments, app=None):
    """Runs the command line in this process, which spares starting TensorFlow. Errors are raised."""
    from plant_models import cli

    (app or cli.app)(list(map(str, arguments)), standalone_mode=False)


def picture(seed, size=(64, 48)):
    """A smooth random picture; different seeds are not copies."""
    cells = np.random.default_rng(seed).integers(0, 256, (12, 12, 3), np.uint8)
    return Image.fromarray(cells).resize(size, Image.Resampling.BICUBIC)


def write_photos(root, names):
    for seed, name in enumerate(names):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        picture(seed).save(root / name)
    return root


def settings_for(model, device=CPU, **options):
    from plant_models.architectures.networks import architecture_of
    from plant_models.settings import parse_options
    from plant_models.training.recipes import resolve

    return resolve(architecture_of(model), parse_options({"weights": "random", **options}), device)


def built(settings, class_count):
    from plant_models.architectures.networks import architecture_of, build_network

    return build_network(architecture_of(settings.model), settings, class_count)


def finished(trained, settings):
    from plant_models.architectures.networks import architecture_of, finish_network

    return finish_network(architecture_of(settings.model), settings, trained)


def explained(network, settings, layer=None):
    from plant_models.architectures.networks import architecture_of, spec_of
    from plant_models.explanations.explainer import ExplainedModel

    spec = spec_of(architecture_of(settings.model), settings, network)
    return ExplainedModel(network, spec, settings.preprocessing, layer)
