import os
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from conftest import FROZEN, TINY
from scipy.stats import ttest_rel

import plant_models
from data_prep.catalogue import DATA_SETS
from data_prep.data_set import DataSet
from experiments import compare_optimizers, compare_papers, compare_segments, study
from plant_models import PlantModelsError
from plant_models.architectures.gcn_gat import GCN
from plant_models.data import dataset
from plant_models.data.cache import ArrayCache
from plant_models.data.sources import read_source
from plant_models.evaluation.comparison import paired_test, verdict
from plant_models.training.checkpoint import Checkpoint
from plant_models.workflows.sweep_plan import plan_jobs

SMALL = {"image_size": 32, "segments": 10, "epochs": 1, "recipe": "paper"}


def test_a_stopped_sweep_repeats_nothing_and_gives_the_same_table(leaves, tmp_path, monkeypatch):
    def sweep(name):
        return plant_models.sweep(
            leaves / "photos", tmp_path / name, "gcn", {"optimizer": ["sgd", "adam"]}, seeds=2, **SMALL
        )

    def save(checkpoint, file, save=Checkpoint.save):
        saved.append(file.parent.name)
        save(checkpoint, file)
        if len(saved) == 3:
            raise KeyboardInterrupt

    whole, saved = sweep("whole"), []
    monkeypatch.setattr(Checkpoint, "save", save)
    with pytest.raises(KeyboardInterrupt):
        sweep("stopped")
    resumed = sweep("stopped")
    assert saved == list(whole.results["run"])
    assert resumed.summary.drop(columns="seconds").equals(whole.summary.drop(columns="seconds"))

    assert len({(folder / "split.csv").read_text() for folder in whole.folder.glob("runs/*")}) == 1
    by_setting = whole.results.groupby("optimizer", sort=False)
    np.testing.assert_allclose(
        whole.summary[["accuracy", "val_accuracy"]], by_setting[["accuracy", "val_accuracy"]].mean(), atol=1e-6
    )
    assert whole.summary.query("winner == 1")["val_accuracy"].item() == whole.summary["val_accuracy"].max()
    assert {file.suffix for file in whole.folder.glob("summary.*")} == {".csv", ".md", ".tex", ".png", ".pdf"}
    assert not list(whole.folder.glob("runs/*/figures"))
    with pytest.raises(PlantModelsError, match="holds a sweep with"):
        plant_models.sweep(leaves / "photos", whole.folder, "gcn", **SMALL | {"epochs": 2})
    monkeypatch.setitem(GCN.recipes["paper"], "width", 8)
    assert sweep("whole").summary.equals(whole.summary)
    with pytest.raises(PlantModelsError, match="earlier form of the paper recipe"):
        plant_models.sweep(leaves / "photos", whole.folder, "gcn", {"optimizer": ["sgd"]}, seeds=3, **SMALL)


def test_folds_test_every_photo_and_a_failed_run_does_not_stop_the_rest(leaves, tmp_path):
    done = plant_models.sweep(
        leaves / "photos", tmp_path, "gcn", {"learning-rate": [1e30, 0.01]}, seeds=1, folds=2, **SMALL
    )
    assert list(done.results["status"]) == ["failed", "ok"] * 2
    assert "--learning-rate" in done.results["error"][0]
    tested = pd.concat(done.run(name).table("split").query("split == 'test'") for name in done.results["run"][1::2])
    assert sorted(tested["path"]) == list(read_source(leaves / "photos").table["path"])


def test_photos_are_decoded_once_and_frozen_features_computed_once(leaves, tmp_path, monkeypatch):
    monkeypatch.setenv("PLANT_MODELS_CACHE", str(tmp_path / "cache"))
    decoded, stored = [], []
    read, store = dataset.read_photo, ArrayCache.__setitem__
    monkeypatch.setattr(dataset, "read_photo", lambda path, size: decoded.append(path) or read(path, size))
    monkeypatch.setattr(
        ArrayCache, "__setitem__", lambda self, key, arrays: stored.extend(arrays) or store(self, key, arrays)
    )
    options = FROZEN | {"image_size": 20, "blocks": 1, "epochs": 1}
    done = plant_models.sweep(
        leaves / "photos", tmp_path / "sweep", vary={"optimizer": ["sgd", "nadam"]}, seeds=1, **options
    )
    assert len(decoded) == 48
    # Of every photo and view but the test photos, which go through the whole network.
    assert stored.count("features") == stored.count("image") - len(done.run(done.results["run"][0]).photos_in("test"))
    assert "trained only once" in done.verdict


def test_the_paired_test_is_students_where_one_source_of_error_is_absent():
    one, other = np.random.default_rng(0).random((2, 80)) < [[0.9], [0.7]]
    expected = ttest_rel(one.astype(float), other.astype(float)).pvalue
    assert paired_test(np.tile(one, (3, 1)), np.tile(other, (3, 1)))[1] == pytest.approx(expected)


def test_equal_settings_are_seldom_called_different_and_unequal_ones_are():
    rng = np.random.default_rng(0)

    def runs(skill):
        return rng.random((3, 300)) < skill + rng.normal(0, 0.02, (3, 1))

    assert np.mean([paired_test(runs(0.8), runs(0.8))[1] < 0.05 for _ in range(300)]) < 0.07
    assert verdict("a", "b", runs(0.95), runs(0.6)).endswith("really ahead.")
    assert verdict("a", "b", same := runs(0.8), same).endswith("call it a tie.")


@pytest.mark.parametrize(
    ("vary", "message"),
    [
        ({"colour": ["red"]}, "cannot take"),
        ({"patch-size": ["big"]}, "whole number"),
        ({"patch-size": []}, "list of values"),
        ({"patch-size": [3, 12]}, "1 to 9"),
        ({"epochs": [1]}, "both"),
    ],
)
def test_a_sweep_that_cannot_work_is_refused_at_once(vary, message):
    with pytest.raises(PlantModelsError, match=message):
        plan_jobs(["plantxvit"], vary, 1, 0, {"epochs": 2})


def test_a_study_keeps_results_but_never_the_samples(leaves, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(study, "RESULTS", tmp_path / "results")
    trial = study.Study(
        "trial", read_source("sample"), None, 1, 0, None, None, {"epochs": 1, "image_size": 16, "recipe": "paper"}
    )
    trial.report(trial.sweep(["gcn"]))
    assert (trial.folder / "summary.csv").exists() and not (tmp_path / "results").exists()
    compare_segments.compare(
        study.Study("segments", read_source(leaves / "photos"), None, 1, 0, None, None, trial.options)
    )
    assert list(pd.read_csv(next(tmp_path.glob("results/segments-photos*.csv")))["segments"]) == [20, 50, 100]


def test_each_optimizer_keeps_the_rate_with_the_lowest_validation_loss(leaves, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(study, "RESULTS", tmp_path / "results")
    monkeypatch.setattr(compare_optimizers, "OPTIMIZERS", ("sgd", "adam"))
    # The study is the same for any network, and a graph model's runs are the shortest.
    sweep = plant_models.sweep
    monkeypatch.setattr(
        plant_models, "sweep", lambda data, out, _, *vary, **rest: sweep(data, out, "gcn", *vary, **rest)
    )
    options = {"epochs": 1, "image_size": 24, "min_steps": 1}
    compare_optimizers.compare(study.Study("trial", read_source(leaves / "photos"), None, 2, 0, None, None, options))
    rates, summary = (pd.read_csv(file) for file in sorted(tmp_path.glob("results/*.csv")))
    best = rates.sort_values("val_loss").drop_duplicates("optimizer").set_index("optimizer")["learning_rate"]
    assert len(rates) == 6 and list(summary["runs"]) == [2, 2]
    assert summary.set_index("optimizer")["learning_rate"].to_dict() == best.to_dict()


def test_a_papers_figure_stands_beside_ours_only_where_most_of_its_data_is_there(leaves, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(compare_papers, "RESULTS", tmp_path)
    for name, photos in {"most": 96, "little": 97}.items():
        shutil.copytree(leaves / "photos", tmp_path / "data" / name)
        monkeypatch.setitem(DATA_SETS, name, DataSet(name, "", "", "", photos, published={"gcn": 64.0}))
    compare_papers.compare(only="most,little", **SMALL)
    (row,) = pd.read_csv(tmp_path / "compare-papers.csv").itertuples()
    tested = plant_models.Run.open(next(tmp_path.glob("runs/*"))).metrics.loc["test"]
    assert (row.data, row.photos, row.published_accuracy, row.n) == ("most", 48, 0.64, tested["n"])
    assert row.accuracy == pytest.approx(tested["accuracy"]) and "segments=10" in row.changed
    assert "little: not reproduced" in capsys.readouterr().out


def test_one_run_on_two_devices_learns_what_one_device_does(leaves, tmp_path):
    options = TINY | {"recipe": "paper", "image_size": 20, "blocks": 1, "figures": False}
    script = f"""
import dataclasses, sys, plant_models
from plant_models import backend
import tensorflow as tf
(cpu,) = tf.config.list_physical_devices("CPU")
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
backend.REPLICA_KIND = "CPU"
device = dataclasses.replace(backend.current_device(), gpus=2)
backend.current_device = lambda: device
def count(logs):
    print(counter.model.distribute_strategy.num_replicas_in_sync)
counter = backend.keras.callbacks.LambdaCallback(on_train_end=count)
plant_models.train(sys.argv[1], out=sys.argv[2], gpus=2, callbacks=[counter], **{options})
"""
    assert (
        subprocess.check_output([sys.executable, "-c", script, leaves / "photos", tmp_path / "two"], text=True) == "2\n"
    )
    one = plant_models.train(leaves / "photos", out=tmp_path / "one", **options)
    columns = ["loss", "val_loss"]
    np.testing.assert_allclose(
        plant_models.Run.open(tmp_path / "two").table("history")[columns], one.table("history")[columns], rtol=1e-3
    )


def test_a_sweep_on_two_ray_workers(leaves, tmp_path):
    pytest.importorskip("ray")
    script = f"""
import sys, plant_models
from ray.cluster_utils import Cluster
from ray._private.node import Node
# The API server would ask cloud metadata addresses which provider this is, even with usage reports off.
Node.start_api_server = lambda *arguments, **options: None
local = dict(num_cpus=1, node_ip_address="127.0.0.1", object_store_memory=10**8)
cluster = Cluster(initialize_head=True, head_node_args=local | dict(include_dashboard=False))
try:
    cluster.add_node(**local)
    plant_models.sweep(sys.argv[1], sys.argv[2], "gcn", seeds=2, ray=cluster.address, **{SMALL})
finally:
    cluster.shutdown()
"""
    # These keep Ray on loopback: no usage report, and no search for this machine's outside address.
    environment = os.environ | {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
    subprocess.run(
        [sys.executable, "-c", script, leaves / "photos", tmp_path / "ray"], env=environment, check=True, timeout=300
    )
    here = plant_models.sweep(leaves / "photos", tmp_path / "here", "gcn", seeds=2, **SMALL)
    np.testing.assert_allclose(
        pd.read_csv(tmp_path / "ray/results.csv")["val_loss"], here.results["val_loss"], rtol=1e-3
    )
