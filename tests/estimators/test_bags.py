"""Which rows the trees get: strata, weights in the draw, and balanced forests."""

import pickle
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import recall_score

from fastforest import ExtraTreesClassifier, RandomForestClassifier, RandomForestRegressor

REPLACE = pytest.mark.parametrize("replace", [True, False])


def draws(y, weights=None, groups=None, n_trees=40, **parameters):
    """Trees x rows: how often each row was drawn."""
    forest = RandomForestClassifier(n_trees, random_state=0, **parameters)
    forest.fit(np.zeros((len(y), 1)), y, weights, groups)
    samples = pickle.loads(pickle.dumps(forest)).estimators_samples_
    assert_array_equal(samples[-1], forest.estimators_samples_[-1])
    return np.array([np.bincount(rows, minlength=len(y)) for rows in samples])


def shuffled_classes(*sizes):
    return np.random.default_rng(0).permutation(np.repeat(np.arange(len(sizes)), sizes))


def rare_event(n_rows, seed=0):
    random = np.random.default_rng(seed)
    X = random.uniform(-2, 2, (n_rows, 4))
    return X, X[:, 0] + X[:, 1] + random.logistic(0, 0.8, n_rows) > 3


@REPLACE
@pytest.mark.parametrize("sizes", [(2, 9), (20, 7, 3), (40, 3000, 2000)])
def test_a_small_class_gives_every_bag_as_many_draws_and_distinct_rows(sizes, replace):
    y = shuffled_classes(*sizes)
    counts = draws(y, replace=replace)
    for label, size in enumerate(sizes):
        own = counts[:, y == label]
        [*totals], [*distinct] = set(own.sum(axis=1)), set((own > 0).sum(axis=1))
        assert (len(totals) == len(distinct) == 1) == (size < 1000)
        assert np.mean(distinct) == pytest.approx(0.64 * size, abs=1, rel=0.02)
        assert not own.all(axis=0).any()


@REPLACE
@pytest.mark.parametrize("max_samples", [1, 9, 40, 150])
@pytest.mark.parametrize("weighted", [False, True])
def test_each_row_is_drawn_in_proportion_to_its_weight(max_samples, weighted, replace):
    y = shuffled_classes(3, 1, 30, 366)
    weights = 1.0 + np.arange(400) % 3 if weighted else np.ones(400)
    counts = draws(y, weights, n_trees=3000, max_samples=max_samples, replace=replace)
    assert (counts.sum(axis=1) == max_samples).all()
    assert replace or counts.max() == 1
    wanted = 3000 * max_samples * weights / weights.sum()
    assert np.abs((counts.sum(axis=0) - wanted) / np.sqrt(wanted)).max() < 4.5


def test_combinations_of_several_outputs_are_strata():
    y = np.stack([shuffled_classes(30, 30), np.arange(60) < 12], axis=1)
    assert not np.ptp(draws(y) @ y, axis=0).any()


def test_classes_of_one_row_are_out_of_some_bags():
    assert not draws(np.r_[np.zeros(20), np.ones(5), 2, 3]).all(axis=0).any()


@REPLACE
def test_a_class_that_one_row_outweighs_has_that_row_out_of_some_bags(replace):
    y, weights = np.arange(40) < 3, np.r_[1, 1e-9, 1e-9, np.ones(37)]
    counts = draws(y, weights, replace=replace)
    assert not counts[:, 0].all()
    assert not counts[:, 1:3].any()


@REPLACE
@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize("max_samples", [None, "balanced"])
def test_rows_without_weight_are_as_good_as_absent(max_samples, grouped, replace):
    y, groups = shuffled_classes(15, 45, 60), np.arange(120) // 3 if grouped else None
    weights = np.random.default_rng(1).integers(0, 3, 120)
    kept, options = weights > 0, {"replace": replace, "max_samples": max_samples}
    counts = draws(y, weights, groups, **options)
    without = draws(y[kept], weights[kept], groups[kept] if grouped else None, **options)
    assert_array_equal(counts[:, kept], without)
    assert not counts[:, ~kept].any()


def test_a_large_table_lists_only_its_small_classes():
    y = shuffled_classes(50_000, 30_000, 20)
    forest = RandomForestClassifier(2).fit(np.zeros((len(y), 1)), y)
    assert len(pickle.dumps(forest)) < 5000


@pytest.mark.parametrize(
    "parameters",
    [{}, {"replace": False}, {"class_weight": "balanced"}, {"max_samples": "balanced"}],
    ids=str,
)
@pytest.mark.parametrize("group_size", [1, 5])
def test_out_of_bag_auc_on_noise_is_a_half(parameters, group_size):
    units = np.arange(14 * group_size) // group_size
    y, forest = units < 5, RandomForestClassifier(200, oob_score="roc_auc", **parameters)
    scores = [
        forest.set_params(random_state=seed)
        .fit(np.random.default_rng(seed).random((len(y), 200)), y, groups=units)
        .oob_score_
        for seed in range(50)
    ]
    assert np.mean(scores) == pytest.approx(0.5, abs=0.07)


@REPLACE
@pytest.mark.parametrize("group_size", [None, 3, 100])
@pytest.mark.parametrize("way", ["balanced", "balanced_subsample", "sample_weight"])
def test_weights_raise_recall_in_every_kind_of_bag(way, group_size, replace):
    (X, y), (new, truth) = rare_event(3000), rare_event(6000, 1)
    groups = group_size and np.arange(3000) // group_size
    forest = RandomForestClassifier(40, replace=replace, random_state=0)
    before = recall_score(truth, forest.fit(X, y, groups=groups).predict(new))
    if way == "sample_weight":
        forest.fit(X, y, 1 + 9 * y, groups)
    else:
        forest.set_params(class_weight=way).fit(X, y, groups=groups)
    assert recall_score(truth, forest.predict(new)) > before + 0.04


@REPLACE
@pytest.mark.parametrize("group_size", [None, 2, 50])
def test_a_rows_influence_follows_its_weight(group_size, replace):
    random = np.random.default_rng(0)
    weights, groups = random.lognormal(0, 1.3, 1000), group_size and np.arange(1000) // group_size
    y = np.log(weights)
    forest = RandomForestRegressor(400, replace=replace, random_state=0)
    mean = forest.fit(np.zeros((1000, 1)), y, weights, groups).predict([[0]])
    assert mean == pytest.approx(np.average(y, weights=weights), abs=0.04)


@pytest.mark.parametrize("heavy", [[1e7], [1e250], [1e90, 1e60, 1e30, 1e9]], ids=str)
@pytest.mark.parametrize("options", [{}, {"replace": False}, {"max_samples": 0.5}], ids=str)
def test_huge_weights_leave_the_other_rows_in_the_bag(heavy, options):
    X = np.random.default_rng(0).random((2000, 2))
    y, weights = np.sin(6 * X).sum(axis=1), np.r_[heavy, np.ones(1000 - len(heavy))]
    forest = RandomForestRegressor(20, random_state=0, **options).fit(X[:1000], y[:1000], weights)
    assert forest.score(X[1000:], y[1000:]) > 0.95


@REPLACE
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("sizes", [(30, 100, 70), (1500, 60_000, 1200)])
def test_balanced_bags_and_counts_by_class(sizes, weighted, replace):
    y = shuffled_classes(*sizes)
    weights = (1 + 5 * y) * (1 + np.arange(len(y)) % 2) if weighted else None
    labels, one_hot = np.take(["a", "b", "c"], y), np.eye(3)[y]
    rarest = min(sizes) if replace else round(0.632 * min(sizes))
    for given, wanted in ("balanced", [rarest] * 3), ({"c": 25, "a": 10, "b": 50}, [10, 50, 25]):
        counts = draws(labels, weights, n_trees=8, max_samples=given, replace=replace)
        assert (counts @ one_hot == wanted).all()
        assert replace or counts.max() == 1


@pytest.mark.parametrize("group_size", [1, 4, 200])
def test_balanced_bags_of_groups_are_balanced_on_average(group_size):
    y = shuffled_classes(100, 1900)
    counts = draws(y, None, np.arange(2000) // group_size, 200, max_samples="balanced")
    assert_allclose(counts.mean(axis=0) @ np.eye(2)[y], 100, rtol=0.06)


@pytest.mark.parametrize("kind", [RandomForestClassifier, ExtraTreesClassifier])
def test_a_balanced_forest_finds_the_rare_class_as_often_as_it_says(kind):
    (X, y), (new, truth) = rare_event(40_000), rare_event(40_000, 1)
    forest = kind(60, bootstrap=True, max_samples="balanced", oob_score="recall", random_state=0)
    recall = recall_score(truth, forest.fit(X, y).predict(new))
    assert recall > 0.7
    assert forest.oob_score_ == pytest.approx(recall, abs=0.05)


@pytest.mark.parametrize("options", [{"max_samples": "balanced"}, {"class_weight": "balanced"}])
def test_rows_that_a_drawn_group_does_not_use_are_not_out_of_bag(options):
    random, groups = np.random.default_rng(0), np.arange(2000) // 10
    X, y = random.random((200, 3))[groups], (random.random(200) < 0.2)[groups]
    y &= random.random(2000) < 0.7
    forest = RandomForestClassifier(60, oob_score="roc_auc", random_state=0, **options)
    assert forest.fit(X, y).oob_score_ > 0.9
    assert forest.fit(X, y, groups=groups).oob_score_ < 0.62


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"max_samples": "even"}, "'max_samples' parameter"),
        ({"max_samples": {0: 5}}, r"names the classes \[0\], but y has \[0, 1\]"),
        ({"max_samples": {0: 5, "1": 5}}, "names the classes"),
        ({"max_samples": {0: 5, 1: 0.5}}, "gives class 1 the count 0.5"),
        ({"max_samples": {0: 5, 1: 0}}, "gives class 1 the count 0"),
        ({"max_samples": {0: 2**31 - 1, 1: 5}}, "asks for over"),
        ({"max_samples": {0: 5, 1: 11}, "replace": False}, "11 rows of class 1"),
        ({"max_samples": {0: 5, 1: 10}, "replace": False, "oob_score": True}, "in every bag"),
        ({"max_samples": "balanced", "class_weight": {1: 3}}, "Set one of them to None"),
        ({"max_samples": "balanced", "bootstrap": False}, "Set bootstrap=True"),
    ],
)
def test_bad_counts_are_named(parameters, message):
    with pytest.raises(ValueError, match=message):
        draws(shuffled_classes(30, 10), **parameters)


def test_only_one_output_of_classes_can_be_balanced():
    with pytest.raises(ValueError, match="one output, but y has 2"):
        draws(np.eye(2), max_samples="balanced")
    with pytest.raises(ValueError, match="'max_samples' parameter"):
        RandomForestRegressor(max_samples="balanced").fit([[0], [1]], [0, 1])


@pytest.mark.parametrize("seed", range(10))
def test_any_mix_of_options_gives_bags_that_can_be_stored(seed):
    random = np.random.default_rng(seed)
    for _ in range(30):
        n_rows = int(random.choice([2, 3, 7, 40, 3000]))
        y = random.geometric(random.choice([0.05, 0.5, 0.97]), n_rows)
        weights = np.exp(random.choice([0, 1, 100]) * random.normal(size=n_rows))
        weights[1:] *= random.random(n_rows - 1) < random.choice([0.3, 1])
        groups = random.integers(0, 1 + n_rows // 3, n_rows) if random.random() < 0.5 else None
        max_samples = [None, 1, 0.03, 0.9, 1.0, "balanced"][random.integers(6)]
        options = {"max_samples": max_samples, "replace": random.random() < 0.5}
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The number of unique classes")
            counts = draws(y, weights, groups, 5, **options)
        assert counts.any(axis=1).all()
        assert not counts[:, weights == 0].any()
        assert options["replace"] or counts.max() == 1
