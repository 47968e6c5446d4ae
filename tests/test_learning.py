"""Each family learns to tell three colour casts apart. Guessing would score a third."""

import pytest
from conftest import FROZEN_VGG16, TINY, settings_for
from keras.callbacks import LambdaCallback

import plant_models
from plant_models.errors import WeightsUnavailable
from plant_models.registry import MODELS

QUICKLY = TINY | {"image_size": 32, "epochs": 5, "augmentation": "none", "figures": False}


@pytest.mark.parametrize(
    ("model", "options"),
    [
        ("plantxvit", {"image_size": 20, "blocks": 1, "recipe": "paper", "augmentation": "crops", "patch_size": 2}),
        ("plantxvit-lite", {"weights": "imagenet", "blocks": 1, "frozen_through": "cells", "image_size": 96}),
        ("efficientnetv2-b0", {"weights": "imagenet", "frozen_through": "block6g_add", "epochs": 8}),
        ("gcn-gat", {"recipe": "paper", "segments": 6, "width": 32, "learning_rate": 0.01}),
    ],
)
def test_each_family_learns(format_1, tmp_path, model, options):
    try:
        run = plant_models.train(format_1 / "leaves", model, tmp_path, **QUICKLY | options)
    except WeightsUnavailable as error:
        pytest.skip(str(error))
    assert run.metrics.loc["test", "accuracy"] > 0.8


def test_vgg16_learns_and_keeps_its_best_epoch_when_unfreezing_does_harm(format_1, tmp_path):
    def spoil(epoch, logs):
        if epoch == 4:
            spoiler.model.get_layer("logits").bias.assign([99.0, 0, 0])

    spoiler = LambdaCallback(on_epoch_begin=spoil)
    options = QUICKLY | FROZEN_VGG16 | {"epochs": 5, "frozen_through": "block5_conv2", "learning_rate": 2e-3}
    run = plant_models.train(format_1 / "leaves", "vgg16", tmp_path, callbacks=[spoiler], **options)
    assert run.table("history")["val_accuracy"][4] < 0.5 and run.metrics.loc["test", "accuracy"] > 0.8


@pytest.mark.parametrize("model", [name for name in MODELS if name not in ("gcn", "gat", "gcn-gat")])
def test_only_pretrained_layers_are_frozen(model):
    assert settings_for(model, weights="imagenet").frozen_through
    random = settings_for(model, weights="random")
    assert (random.frozen_through, random.unfrozen_epochs) == (None, 0)
