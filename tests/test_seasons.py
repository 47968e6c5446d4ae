"""Small sets, several sources, earlier runs, teachers and photos without labels."""

import shutil
from types import SimpleNamespace

import keras
import numpy as np
import pandas as pd
import pytest
from conftest import built, finished, picture, probabilities, settings_for
from hypothesis import given
from hypothesis import strategies as st

import plant_models
from plant_models import PlantModelsError
from plant_models.architectures.networks import architecture_of, inputs_for, spec_of
from plant_models.data.batches import gather
from plant_models.data.dataset import prepare_dataset
from plant_models.data.sample import write_sample
from plant_models.data.sources import read_source, read_sources, source_weights
from plant_models.data.splits import assign_folds
from plant_models.tasks import SingleLabel
from plant_models.training import loop
from plant_models.training.pseudo_labels import surest_guesses
from plant_models.training.warm_start import start_from
from plant_models.workflows import learning
from plant_models.workflows.origins import Origins
from plant_models.workflows.split_plan import SMALL_CLASS, plan_split

GCN = {"image_size": 32, "segments": 6, "epochs": 1, "min_steps": 2, "width": 8, "figures": False}


@pytest.fixture(scope="module")
def later(tmp_path_factory):
    """Four photos each of a class that `leaves` has, spelt otherwise, and of a new one."""
    write_sample(folder := tmp_path_factory.mktemp("later"), per_class=4, seed=2)
    for theirs, ours in (("rust", "Rust"), ("scab", "mildew")):
        shutil.move(folder / "photos" / theirs, folder / "2027" / ours)
    return folder


@pytest.fixture(autouse=True)
def folds_as_by_default(graph_run, monkeypatch):
    monkeypatch.setattr("plant_models.workflows.split_plan.SMALL_CLASS", SMALL_CLASS)


@pytest.fixture
def trainings(monkeypatch):
    """The examples of each training."""
    seen, fit = [], loop.Trainer.fit
    monkeypatch.setattr(
        loop.Trainer, "fit", lambda self, store, train, *rest: seen.append(train) or fit(self, store, train, *rest)
    )
    return seen


def planned(data, earlier=(), **options):
    settings = settings_for("gcn", image_size=32, segments=6, **options)
    return plan_split(prepare_dataset(read_sources(data), settings.preprocessing), settings, earlier).table


@given(st.lists(st.integers(3, 12), min_size=2, max_size=4), st.integers(1, 3), st.integers(0, 99))
def test_folds_keep_groups_whole_and_leave_every_class_to_train_on(counts, group_size, seed):
    rows = [
        (f"class{k}", f"{k}/{g}") for k, count in enumerate(counts) for g in range(count) for _ in range(group_size)
    ]
    photos = pd.DataFrame(rows, columns=["label", "anchor"]).assign(source="one")
    folds = assign_folds(photos, seed)
    assert folds.between(1, 5).all() and (folds.groupby(photos["anchor"]).nunique() == 1).all()
    assert (folds.groupby(photos["label"]).nunique() >= 2).all()


def test_only_a_small_set_without_a_split_of_its_own_gets_folds(leaves, tmp_path):
    assert set(planned(leaves / "photos")["fold"]) == {1, 2, 3, 4, 5}
    assert not planned(leaves / "photos", cross_validation="off")["fold"].any()
    assert not planned("sample")["fold"].any()
    shutil.copytree(leaves / "photos", tmp_path / "train")
    (tmp_path / "test/rust").mkdir(parents=True)
    shutil.move(tmp_path / "train/rust/leaf_00002.jpg", tmp_path / "test/rust")
    assert not planned(tmp_path)["fold"].any()


def test_a_small_set_is_tested_out_of_fold_and_resumes(later, tmp_path, trainings, monkeypatch, messages):
    def stop_in_third_fold(self, *arguments, fit=learning.Learner.fit):
        if len(trainings) == 2 and "Stopped" not in messages.text:
            plant_models.console.log.info("Stopped")
            raise KeyboardInterrupt
        return fit(self, *arguments)

    monkeypatch.setattr(learning.Learner, "fit", stop_in_third_fold)
    with pytest.raises(KeyboardInterrupt):
        plant_models.train(later / "2027", "gcn", tmp_path, **GCN)
    run = plant_models.train(later / "2027", "gcn", tmp_path, **GCN)
    photos, (*trials, final) = run.photos, trainings
    assert set(final.digests) == set(photos["digest"])
    for fold, trial in zip(sorted(set(photos["fold"])), trials, strict=True):
        assert set(trial.digests) == set(photos["digest"][photos["fold"] != fold])
    assert list(run.table("predictions")["split"]) == ["test"] * 8 and run.metrics.loc["test", "out_of_fold"] == 8
    assert "out-of-fold" in " ".join(run.notes) and "Four times as many" in run.notes[-1]
    # The stored scores are not the final model's, which has seen these photos.
    assert not np.allclose(
        probabilities(run.table("predictions")), probabilities(plant_models.predict(run, later / "2027"))
    )
    assert plant_models.evaluate(run, figures=False).equals(run.metrics.loc[["test"]])
    with pytest.raises(PlantModelsError, match="trained or chosen on every photo"):
        plant_models.evaluate(run, later / "2027", figures=False)
    assert not list(tmp_path.glob(".earlier*"))
    assert plant_models.export(run).largest_difference < 1e-4


def test_an_earlier_run_keeps_its_split_and_its_copies_are_never_tested_on(graph_run, leaves, later, tmp_path):
    shutil.copytree(later / "2027", tmp_path / "new")
    learned = graph_run.photos.query("split == 'train' and label == 'rust'")["path"].iloc[0]
    keras.utils.load_img(leaves / "photos" / learned).save(tmp_path / "new/Rust/again.jpg", quality=60)
    table = planned([leaves / "photos", tmp_path / "new"], [graph_run], split_seed=5)
    old, new = (table[table["source"] == name].set_index("path") for name in ("photos", "new"))
    assert old["split"].to_dict() == graph_run.photos.set_index("path")["split"].to_dict() and not old["fold"].any()
    assert list(new.index[new["fold"] == 0].str[-9:]) == ["again.jpg"] and set(new["split"]) == {"train"}


def test_a_run_goes_on_with_a_new_source_and_a_new_class(graph_run, leaves, later, tmp_path, trainings, monkeypatch):
    monkeypatch.setattr("plant_models.data.splits._FOLDS", 2)
    options = {"epochs": 1, "min_steps": 2, "figures": False, "start_from": graph_run}
    run = plant_models.train([leaves / "photos", later / "2027"], out=tmp_path, **options)
    assert run.classes == sorted([*graph_run.classes, "mildew"]) and run.settings.segments == 20
    by_source = run.table("sources").set_index("source")
    assert by_source["n"].to_dict() == {"photos": graph_run.metrics.loc["test", "n"], "2027": 8}
    is_new = np.isin(trainings[-1].digests, run.photos.query("source == '2027'")["digest"])
    assert is_new.sum() == 16
    assert plant_models.train([leaves / "photos", later / "2027"], out=tmp_path, **options) == run
    with pytest.raises(PlantModelsError, match="use --teacher"):
        plant_models.train(later / "2027", "plantxvit", tmp_path / "other", start_from=graph_run)
    with pytest.raises(PlantModelsError, match="is the run to learn from"):
        plant_models.train(later / "2027", out=graph_run.folder, start_from=graph_run, overwrite=True)


@pytest.mark.parametrize(
    ("model", "options"),
    [
        ("plantxvit", {"image_size": 20, "blocks": 1}),
        ("plantxvit-lite", {"image_size": 32, "blocks": 1}),
        ("dinov2", {"image_size": 28, "blocks": 1, "backbone": "small"}),
        ("dinov2", {"image_size": 28, "blocks": 1, "backbone": "small", "task": "grade"}),
    ],
)
def test_a_network_that_starts_from_a_model_gives_its_logits(model, options):
    settings, architecture = settings_for(model, **options), architecture_of(model)
    first, second = built(settings, 2), built(settings_for(model, seed=1, **options), 3)
    rng = np.random.default_rng(0)
    for variable in first.trainable_variables[-12:]:
        variable.assign(variable.numpy() + rng.normal(0, 0.1, variable.shape) * ("crop" not in variable.path))
    earlier = finished(first, settings)
    photos = np.stack([np.asarray(picture(seed, (settings.image_size,) * 2), np.float32) for seed in range(4)])
    start_from(
        earlier, second, architecture, spec_of(architecture, settings, second), (["b", "c"], list("abc")), photos
    )
    np.testing.assert_allclose(np.asarray(second(photos))[:, 1:], earlier(photos), atol=2e-4)


@pytest.mark.parametrize("model", ["plantxvit", "plantxvit-lite", "gcn-gat"])
def test_a_run_of_release_0_3_can_be_started_from(format_1, model):
    run, architecture = plant_models.Run.open(format_1 / model), architecture_of(model)
    settings = settings_for(model, **Origins(run).options({}))
    network, earlier = built(settings, len(run.classes)), plant_models.load_model(run)
    dataset = prepare_dataset(read_source(format_1 / "leaves"), run.preprocessing)
    batch, spec = gather(dataset.store, dataset.table["digest"][:4]), spec_of(architecture, settings, network)
    start_from(earlier, network, architecture, spec, (run.classes, run.classes), batch.get("image"))
    # PlantXViT goes on with crops, which have no use for its positions.
    tolerance = 0.05 if model == "plantxvit" else 1e-3
    np.testing.assert_allclose(*(each(inputs_for(each, batch)) for each in (network, earlier)), atol=tolerance)


def test_a_table_and_folders_of_checked_photos_are_read_together(later, tmp_path):
    first = read_source(shutil.copytree(later / "2027", tmp_path / "first")).table
    first.assign(label="<5%", verdict="<5%")[["path", "label", "verdict"]].to_csv(tmp_path / "first/a.csv", index=False)
    shutil.copytree(later / "photos/healthy", tmp_path / "checked/_5%")
    both = read_sources([tmp_path / "first/a.csv", tmp_path / "checked"], label_column="verdict")
    labels = Origins(SimpleNamespace(classes=["<5%", "5-10%"])).spelt_as_before(both).table["label"]
    assert list(labels) == ["<5%"] * 12


def test_a_teacher_labels_the_unlabelled_photos_and_none_is_scored(graph_run, leaves, later, tmp_path, trainings):
    shutil.copytree(later / "photos", field := tmp_path / "field")
    shutil.copy(leaves / "photos" / graph_run.photos_in("test")["path"].iloc[0], field / "a-test-photo.jpg")
    run = plant_models.train(leaves / "photos", "gcn", tmp_path / "run", teacher=graph_run, unlabelled=field, **GCN)
    assert run.photos.equals(graph_run.photos)
    (examples,) = trainings
    is_labelled = np.isin(examples.digests, run.photos["digest"])
    assert set(examples.digests[is_labelled]) == set(run.photos_in("train")["digest"])
    said = probabilities(plant_models.predict(graph_run, later / "photos"))
    np.testing.assert_allclose(np.sort(examples.targets[~is_labelled][:8], axis=0), np.sort(said, axis=0), atol=1e-3)
    with pytest.raises(PlantModelsError, match="trained or chosen on every photo"):
        plant_models.evaluate(run, later / "photos", figures=False)
    with pytest.raises(PlantModelsError, match="another --from, --teacher or --unlabelled"):
        plant_models.train(leaves / "photos", "gcn", tmp_path / "run", teacher=graph_run, **GCN)
    with pytest.raises(PlantModelsError, match="must know the same classes"):
        plant_models.train(later / "2027", "gcn", tmp_path / "other", teacher=graph_run, **GCN)


def test_without_a_teacher_a_model_learns_from_its_own_guesses(leaves, later, tmp_path, trainings):
    plant_models.train(leaves / "photos", "gcn", tmp_path, unlabelled=later / "photos", cross_validation="off", **GCN)
    first, second = trainings
    assert 5 <= len(set(second.digests) - set(first.digests)) <= 8


def test_a_rare_guess_is_kept_though_it_is_less_sure():
    p = np.r_[np.linspace(0.9, 0.99, 20), 0.2, 0.3, 0.4]
    kept, targets = surest_guesses(SingleLabel(["a", "b"]), np.c_[p, 1 - p])
    assert targets[kept].sum(axis=0).tolist() == [14, 3] and not kept[0]


def test_a_source_counts_as_the_square_root_of_its_size(leaves):
    weights = source_weights(pd.Series(["old"] * 900 + ["new"] * 100))
    assert weights[:900].sum() / weights[900:].sum() == pytest.approx(3)
    with pytest.raises(PlantModelsError, match="in two of the sources"):
        read_sources([leaves / "photos", read_source(leaves / "photos")])
