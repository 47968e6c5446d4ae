import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from plant_models.data.splits import SHARES, assign_splits, stratified_group_split

SEEDS = st.integers(0, 99)


def split(labels, groups=None, seed=0):
    groups = range(len(labels)) if groups is None else groups
    return np.array(stratified_group_split(list(map(str, labels)), list(map(str, groups)), SHARES, seed))


@given(st.lists(st.tuples(st.sampled_from("abc"), st.integers(0, 40)), min_size=1, max_size=120), SEEDS, st.randoms())
def test_a_group_stays_on_one_side_whatever_the_order(photos, seed, random):
    def sides(photos):
        labels, groups = zip(*photos, strict=True)
        return set(zip(groups, split(labels, groups, seed), strict=True))

    assert len(sides(photos)) == len({group for _, group in photos})
    assert sides(photos) == sides(random.sample(photos, len(photos)))


@given(st.lists(st.integers(3, 900), min_size=1, max_size=4), SEEDS)
def test_every_class_is_split_near_70_10_20(sizes, seed):
    labels = np.arange(len(sizes)).repeat(sizes)
    counts, sizes = pd.crosstab(labels, split(labels, seed=seed)), np.array(sizes)
    for name, share in SHARES.items():
        assert counts[name].min() >= 1
        assert (np.abs(counts[name] - share * sizes) <= 2 * np.sqrt(sizes * share * (1 - share)) + 1).all()


@given(st.lists(st.lists(st.integers(1, 60), min_size=3, max_size=8), min_size=1, max_size=3), SEEDS)
def test_three_groups_of_any_size_put_a_class_in_every_split(classes, seed):
    photos = [
        (label, (label, n)) for label, sizes in enumerate(classes) for n, size in enumerate(sizes) for _ in range(size)
    ]
    labels, groups = zip(*photos, strict=True)
    assert len(set(zip(labels, split(labels, groups, seed), strict=True))) == 3 * len(classes)


@given(SEEDS)
def test_a_group_with_most_of_the_photos_is_trained_on(seed):
    assert split([0] * 102, [0] * 100 + [1, 2], seed)[0] == "train"


@given(st.integers(2, 6), st.integers(100, 300), SEEDS)
def test_test_photos_stay_when_a_tenth_is_added_and_a_label_corrected(classes, each, seed):
    labels = np.arange(classes).repeat(each)
    grown = np.concatenate([[1], labels[1:], np.random.default_rng(seed).integers(classes, size=len(labels) // 10)])
    before, after = split(labels, seed=seed) == "test", split(grown, seed=seed)[: len(labels)] == "test"
    assert (before & ~after).sum() <= 0.05 * before.sum()


def test_a_seed_gives_the_same_split_everywhere():
    def initials(seed):
        return "".join(name[1] for name in split("a" * 10, seed=seed))

    assert initials(0) == "rrerrerrar"
    assert initials(1) != initials(0)


def test_folds_test_every_photo_once():
    table = pd.DataFrame({"label": list("ab" * 20), "anchor": list(map(str, range(40))), "split": ""})
    assert sum(assign_splits(table, 0, 4, fold) == "test" for fold in range(4)).eq(1).all()
