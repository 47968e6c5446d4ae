"""Flags, `--set`, `--vary` and config files."""

import sys
from dataclasses import asdict

import pytest
from conftest import built, cli, finished, settings_for

import plant_models
from experiments import make_targets, study
from plant_models import PlantModelsError, Run
from plant_models.config_files import with_config
from plant_models.registry import MODELS
from plant_models.runs import FORMAT_VERSION
from plant_models.settings import SETTINGS
from plant_models.workflows.sweep_plan import plan_jobs

TOML = """
[model]
name = "gcn"
width = 8
[data]
image-size = 16
segments = 4
[training]
recipe = "paper"
epochs = 5
label_smoothing = 0.1
"""


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    (file := tmp_path_factory.mktemp("config") / "mine.toml").write_text(TOML)
    return file


@pytest.fixture(scope="module")
def configured(config, leaves, tmp_path_factory):
    out = tmp_path_factory.mktemp("configured")
    flags = "--config", config, "--epochs", 1, "--set", "clip-norm=2", "--set", "label_smoothing=0.2", "--seed", 3
    cli("train", leaves / "photos", *flags, "--out", out, "--no-figures")
    return Run.open(out)


def test_the_command_line_comes_before_the_file_and_the_file_before_the_recipe(configured):
    expected = {"epochs": 1, "clip_norm": 2, "label_smoothing": 0.2, "model": "gcn", "width": 8, "learning_rate": 1e-3}
    assert expected.items() <= asdict(configured.settings).items()


def test_a_runs_config_repeats_it_through_a_make_target(configured, leaves, tmp_path, monkeypatch):
    monkeypatch.setattr(make_targets.cli, "export", lambda folder: None)
    arguments = "--data", leaves, "--config", configured.folder / "config.json", "--out", tmp_path, "--no-figures"
    cli("train", "gcn-photos", *arguments, app=make_targets.app)
    assert Run.open(tmp_path).settings == configured.settings
    assert (tmp_path / "predictions.csv").read_bytes() == (configured.folder / "predictions.csv").read_bytes()


def test_a_study_on_the_sample_takes_a_config_as_it_is(config, monkeypatch):
    asked = []
    monkeypatch.setattr(plant_models, "sweep", lambda *_, **options: asked.append(options), raising=False)
    monkeypatch.setattr(study.cli, "run_command", lambda command: command())
    monkeypatch.setattr(sys, "argv", ["study", "--config", str(config), "--set", "folds=2"])
    with pytest.raises(SystemExit, match="0"):
        study.run_study("trial", "sample", lambda trial: trial.sweep(["gcn"]))
    assert asked == [{"seeds": 3, "folds": 2, "ray": None, "config": config}]


def test_a_sweep_varies_what_its_config_sets(configured, leaves, tmp_path):
    arguments = "--config", configured.folder / "config.json", "--vary", "label-smoothing=0", "--seeds", 1
    cli("sweep", leaves / "photos", *arguments, "--set", "folds=0", "--out", tmp_path)
    (folder,) = tmp_path.glob("runs/*")
    assert asdict(Run.open(folder).settings) == asdict(configured.settings) | {"label_smoothing": 0}


@pytest.mark.parametrize("model", MODELS)
def test_every_recorded_setting_can_be_set_and_varied(model):
    settings = settings_for(model)
    as_text = {name: str(getattr(settings, name)) for name in SETTINGS}
    assert asdict(settings).keys() - as_text.keys() == {"model", "builder_digest"}
    assert settings_for(model, **as_text) == settings
    varied = as_text.keys() - {"seed", "split_seed", "folds", "fold"}
    (job,) = plan_jobs([model], {name: [as_text[name]] for name in varied}, 1, 0, {})
    assert job.varied == {name: getattr(settings, name) for name in varied}


def test_the_config_of_a_run_of_release_0_3_gives_its_settings(format_1):
    for name in ("plantxvit", "plantxvit-lite", "cbam-vgg16", "efficientnetv2-b0", "gcn-gat"):
        model, options = with_config(format_1 / name / "config.json", None, {})
        assert settings_for(model, **options) == Run.open(format_1 / name).settings


@pytest.mark.parametrize("model", ["plantxvit", "plantxvit-lite"])
def test_blocks_width_and_heads_shape_the_kept_network(model):
    settings = settings_for(model, image_size=32, blocks=3, width=12, heads=3)
    kept = finished(built(settings, 4), settings)
    attention = [layer for layer in kept.layers if layer.name.endswith("_attention")]
    assert [(layer.num_heads, layer.output.shape[-1]) for layer in attention] == [(3, 12)] * 3


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--set blocks", "no equals sign"),
        ("--set colour=red", "cannot take 'colour'"),
        ("--set blocks=1.5", "blocks must be a whole number from 1 to 48"),
        ("--set clahe=maybe", "true or false"),
        ("--set epochs=2 --epochs 3", "given twice"),
        ("--model gcn --set heads=2", "does not apply to gcn"),
        ("--config nowhere.toml", "nowhere.toml does not exist"),
    ],
)
def test_a_wrong_flag_is_refused(leaves, tmp_path, monkeypatch, flags, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(PlantModelsError, match=message):
        cli("train", leaves / "photos", *flags.split())
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.toml", "epochs: 3", "not a UTF-8 TOML"),
        ("a.toml", "epoch = 3", "no setting 'epoch'"),
        ("a.toml", "epochs = true", "whole number"),
        ("a.toml", "image_size = 32\n[data]\nimage-size = 64", "image_size twice"),
        ("a.toml", 'literal_labels = "false"', "literal_labels must be true or false"),
        ("a.toml", "sheet = 2020", "sheet must be text"),
        ("a.json", '{"epochs": 3}', "not from plant-models"),
        ("a.json", f'{{"format_version": {FORMAT_VERSION}}}', "damaged"),
    ],
)
def test_a_wrong_config_file_is_named(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(PlantModelsError, match=f"{name}.*{message}"):
        with_config(tmp_path / name, None, {})


def test_the_version(capsys):
    cli("--version")
    assert capsys.readouterr().out == f"plant-models {plant_models.__version__}\n"
