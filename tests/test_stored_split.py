"""Stored runs and sweeps keep their split, however splits are computed today."""

import shutil
from dataclasses import replace
from importlib import import_module

import pytest
from conftest import picture

import plant_models
from plant_models import PlantModelsError, Run
from plant_models.architectures.networks import architecture_of
from plant_models.data.sources import read_source
from plant_models.workflows.sweep_plan import plan_jobs, with_own_folders

GRAPH = {"recipe": "quick", "image_size": 32, "segments": 12}


def change_the_split(monkeypatch):
    for name, function in (("train", "plan_split"), ("sweep", "split_dataset")):
        module = import_module(f"plant_models.workflows.{name}")

        def other(dataset, settings, split=getattr(module, function), **earlier):  # noqa: B008
            return split(dataset, replace(settings, split_seed=settings.split_seed + 7), **earlier)

        monkeypatch.setattr(module, function, other)


def test_a_run_of_release_0_3_is_shown_or_resumed_on_its_own_split(format_1, tmp_path, monkeypatch):
    change_the_split(monkeypatch)
    folder = shutil.copytree(format_1 / "sweep/runs/gcn_seed-0", tmp_path / "run")
    stored, split = Run.open(folder), (folder / "split.csv").read_bytes()
    metrics = stored.metrics

    def train(data):
        return plant_models.train(data, "gcn", folder, figures=False, **stored.options)

    assert train(format_1 / "leaves").metrics.equals(metrics)
    (folder / "metrics.csv").unlink()
    resumed = train(format_1 / "leaves")
    assert (folder / "split.csv").read_bytes() == split
    assert list(resumed.table("predictions")["split"]) == list(resumed.table("split")["split"])

    source = read_source(format_1 / "leaves")
    for changed in (
        {"label": source.table["label"][::-1].to_numpy()},
        {"group": ["a", "b"] * 30},
        {"split": ["", "test"] * 30},
    ):
        with pytest.raises(PlantModelsError, match="other photos or labels"):
            train(replace(source, table=source.table.assign(**changed)))
    picture(0).save(shutil.copytree(format_1 / "leaves", tmp_path / "leaves") / "rust/rust0.png")
    with pytest.raises(PlantModelsError, match="other photos or labels"):
        train(tmp_path / "leaves")


def test_runs_added_to_a_sweep_of_release_0_3_share_its_split(format_1, tmp_path, monkeypatch):
    change_the_split(monkeypatch)
    folder = shutil.copytree(format_1 / "sweep", tmp_path / "sweep")
    with pytest.raises(PlantModelsError, match="earlier form of the quick recipe"):
        plant_models.sweep(format_1 / "leaves", folder, "gcn", seeds=2, epochs=1, **GRAPH)
    for name in ("min_steps", "class_weight", "head"):
        monkeypatch.delitem(architecture_of("gcn").recipes["quick"], name)
    done = plant_models.sweep(format_1 / "leaves", folder, "gcn", seeds=2, epochs=1, **GRAPH)
    assert list(done.results["status"]) == ["ok", "ok"]
    assert len({file.read_bytes() for file in folder.glob("runs/*/split.csv")}) == 1
    (folder / "summary.tex").write_text("mine")
    with pytest.raises(PlantModelsError, match="summary.tex was edited"):
        plant_models.sweep(format_1 / "leaves", folder, "gcn", seeds=2, epochs=1, **GRAPH)


def test_folds_that_would_overlap_the_stored_ones_are_refused(format_1, tmp_path, monkeypatch):
    def sweep():
        return plant_models.sweep(format_1 / "leaves", tmp_path, "gcn", seeds=1, folds=2, epochs=1, **GRAPH)

    shutil.rmtree(sweep().run("gcn_seed-0_fold-1").folder)
    change_the_split(monkeypatch)
    with pytest.raises(PlantModelsError, match="would overlap"):
        sweep()


def test_values_with_one_base_name_get_a_run_each(format_1, tmp_path):
    def names(*files):
        jobs = plan_jobs(["plantxvit"], {"weights": files}, 1, 0, {})
        return [job.name for job in with_own_folders(jobs, tmp_path / "runs")]

    one, other = (shutil.copytree(format_1 / "heatmaps", tmp_path / name) / "heatmaps.csv" for name in "ab")
    first, second = names(one, other)
    assert first != second
    stored = Run.open(format_1 / "plantxvit")
    replace(stored, folder=tmp_path / "runs" / first, options={"weights": str(one)}).save()
    assert names(other, one) == [second, first] and names(other) == [second]
