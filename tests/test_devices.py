from dataclasses import replace

import keras
import pytest
from conftest import CPU, settings_for
from tensorflow.python.eager import context

import plant_models
from plant_models import PlantModelsError
from plant_models.devices import unused_gpu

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
