import os
import subprocess
import sys
from dataclasses import replace
from unittest.mock import Mock

import keras
import pytest
from conftest import CPU, REPOSITORY, cli, settings_for
from tensorflow.python.eager import context

import plant_models
from plant_models import PlantModelsError, devices
from plant_models.devices import unused_gpu
from plant_models.workflows import cpu_kernels, origins

TWO_GPUS = replace(CPU, gpus=2)


def test_one_gpu_is_used_unless_more_are_asked_for():
    one, two = settings_for("plantxvit", TWO_GPUS), settings_for("plantxvit", TWO_GPUS, gpus=2)
    assert (one.gpus, one.precision, one.xla) == (1, "mixed_float16", True)
    assert (two.gpus, two.precision, two.xla) == (2, "float32", False)


@pytest.mark.parametrize(
    ("device", "options", "message"),
    [
        (replace(CPU, gpus=1), {}, "more than the 1"),
        (replace(TWO_GPUS, backend="jax"), {}, "needs the TensorFlow back end"),
        (TWO_GPUS, {"precision": "mixed_float16"}, "cannot train in float16"),
        (TWO_GPUS, {"patch_size": 1}, "cannot add up smaller steps"),
    ],
)
def test_several_gpus_are_refused_where_they_would_go_wrong(device, options, message):
    with pytest.raises(PlantModelsError, match=f"--gpus 2 .*{message}.*Leave --gpus out"):
        settings_for("plantxvit", device, gpus=2, **options)


def test_a_gpu_that_is_present_but_unused_is_named_with_the_cause(tmp_path, monkeypatch):
    def nvidia_smi(text, status):
        (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\necho '{text}'\nexit {status}\n")
        (tmp_path / "nvidia-smi").chmod(0o755)

    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
    monkeypatch.setattr("importlib.metadata.distributions", list)
    assert unused_gpu(CPU) == ""
    nvidia_smi("Driver/library version mismatch", 18)
    assert unused_gpu(CPU).endswith("no working GPU: Driver/library version mismatch")
    nvidia_smi("GPU 0: Tesla V100 (UUID: GPU-1)", 0)
    assert unused_gpu(CPU).startswith("GPU 0: Tesla V100 is not used") and '".[cuda]"' in unused_gpu(CPU)
    assert "JAX lacks a CUDA plug-in" in unused_gpu(replace(CPU, backend="jax"))
    assert unused_gpu(TWO_GPUS) == ""
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert unused_gpu(CPU) == ""


def test_a_device_is_chosen_among_those_granted_and_only_before_keras_starts(monkeypatch):
    def visible_after(name, granted):
        monkeypatch.setattr(os, "environ", {} if granted is None else {"CUDA_VISIBLE_DEVICES": granted})
        plant_models.use_device(name)
        return os.environ.get("CUDA_VISIBLE_DEVICES")

    with pytest.raises(PlantModelsError, match="--device gpu cannot be used"):
        cli("train", "sample", "--device", "gpu")
    with pytest.raises(PlantModelsError, match="--device takes auto"):
        cli("predict", "run", "photo", "--device", "tpu")
    with pytest.raises(PlantModelsError, match="already started"):
        visible_after("cpu", None)
    monkeypatch.delitem(sys.modules, "keras")
    monkeypatch.setattr("plant_models.backend.current_device", lambda: TWO_GPUS)
    asked = [("auto", None), ("cpu", "3"), ("gpu", "3,5"), ("gpu:1", None), ("gpu:1", "3,5"), ("gpu:2", "3,5")]
    assert [visible_after(*each) for each in asked] == [None, "-1", "3,5", "1", "5", "-1"]


def test_a_gpu_scores_a_training_batch_at_once_and_a_cpu_a_few():
    assert [device.pictures_at_once(side) for device in (CPU, TWO_GPUS) for side in (224, 448)] == [4, 4, 32, 8]


def test_an_install_gains_cuda_when_it_first_meets_a_gpu(tmp_path):
    def planned(status, *arguments):
        (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\nexit {status}\n")
        (tmp_path / "nvidia-smi").chmod(0o755)
        command = ["make", "--dry-run", "install", f"VENV={tmp_path}", *arguments]
        environment = {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
        return subprocess.check_output(command, cwd=REPOSITORY, env=environment, text=True)

    (tmp_path / ".installed").touch()
    assert "pip" not in planned(9)
    assert '".[cuda]"' in planned(0) and '".[jax-cuda]"' in planned(0, "KERAS_BACKEND=jax")
    (tmp_path / ".installed-cuda").touch()
    assert "pip" not in planned(0)


def test_steps_run_without_the_memory_optimizer_which_reorders_sums(leaves, tmp_path):
    def is_off():
        config = type(context.context().config).FromString(
            context.context().function_call_options.config_proto_serialized
        )
        rewrites = config.graph_options.rewrite_options
        return rewrites.memory_optimization == rewrites.NO_MEM_OPT

    seen = []
    watcher = keras.callbacks.LambdaCallback(on_train_batch_begin=lambda step, logs: seen.append(is_off()))
    options = {"image_size": 16, "segments": 4, "epochs": 1, "recipe": "paper", "figures": False}
    plant_models.train(leaves / "photos", "gcn", tmp_path, callbacks=[watcher], **options)
    assert set(seen) == {True} and not is_off()


@pytest.mark.parametrize(
    ("flags", "convolutional", "expected"),
    [("avx avx2", True, "0"), ("avx2 avx_vnni", True, "0"), ("avx2", False, "1"), ("avx2 avx512f", True, None)],
)
def test_onednn_does_not_convolve_with_avx2_alone(monkeypatch, flags, convolutional, expected):
    monkeypatch.setattr(devices, "cpu_facts", lambda: {"flags": flags})
    monkeypatch.setattr(os, "environ", {})
    devices.choose_cpu_kernels(convolutional)
    assert os.environ.get("TF_ENABLE_ONEDNN_OPTS") == expected


@pytest.mark.parametrize(
    ("model", "start", "teacher", "convolutional"),
    [
        (None, None, None, True),
        ("dinov2", None, None, False),
        (None, "dinov2", None, False),
        ("dinov2", None, "vgg16", True),
        ("plantxvit-lite", None, "dinov2", True),
    ],
)
def test_kernels_suit_every_model_that_a_training_uses(monkeypatch, model, start, teacher, convolutional):
    monkeypatch.setattr(origins, "open_run", lambda name: Mock(**{"settings.model": name}))
    monkeypatch.setattr(cpu_kernels, "choose_cpu_kernels", choose := Mock())
    cpu_kernels.choose_for_training(model, None, start, teacher)
    choose.assert_called_once_with(convolutional=convolutional)


def test_kernels_are_chosen_for_a_configs_model_before_tensorflow_starts(tmp_path):
    (tmp_path / "mine.toml").write_text('model = "dinov2"')
    script = """
import sys
from plant_models import devices
devices.choose_cpu_kernels = lambda convolutional=True: sys.exit(f"{convolutional} {'tensorflow' in sys.modules}")
from plant_models.cli import main
main()
"""
    arguments = ["train", "sample", "--config", tmp_path / "mine.toml", "--device", "cpu"]
    done = subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, text=True)
    assert done.stderr == "False False\n"


def test_one_photo_is_not_convolved_by_onednns_reference_code():
    convolve = (
        "from plant_models.backend import tf; tf.nn.conv2d(tf.ones((1, 8, 8, 8)), tf.ones((3, 3, 8, 8)), 1, 'SAME')"
    )
    environment = {name: value for name, value in os.environ.items() if name != "TF_ENABLE_ONEDNN_OPTS"}
    said = subprocess.check_output(
        [sys.executable, "-c", convolve], env=environment | {"ONEDNN_VERBOSE": "1"}, text=True
    )
    assert "convolution,ref" not in said
