import tracemalloc
from itertools import pairwise

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone

import fastforest
from fastforest import (
    DecisionTreeClassifier,
    ExtraTreesClassifier,
    RandomForestClassifier,
    RandomForestRegressor,
)
from fastforest._streaming import fit_batches


def batches(*data, cuts=(0, 0, 400, 430, 430, 1500, None)):
    return lambda: (
        tuple(each if each is None else getattr(each, "iloc", each)[start:stop] for each in data)
        for start, stop in pairwise(cuts)
    )


@pytest.mark.parametrize("memory", [1, 30_000, 2**29])
@pytest.mark.parametrize(
    "parameters",
    [
        {"max_samples": 100, "oob_score": True},
        {"max_samples": 0.2, "replace": False, "min_samples_leaf": 0.002},
        {"max_samples": 200, "class_weight": "balanced", "oob_score": "neg_log_loss"},
        {"max_samples": 200, "class_weight": "balanced_subsample", "criterion": "entropy"},
        {"bootstrap": False},
    ],
)
def test_batches_give_the_forest_of_the_whole(numbers, assert_same_forest, parameters, memory):
    X, y = numbers
    model = RandomForestClassifier(7, random_state=0, **parameters)
    assert fit_batches(model, batches(X, y), memory=memory) is model
    assert_same_forest(model, clone(model).fit(X, y), X)


@pytest.mark.parametrize("kind", [RandomForestClassifier, ExtraTreesClassifier])
def test_levels_classes_and_types_are_agreed(table, assert_same_forest, kind, tmp_path):
    X, y = table
    model = kind(9, bootstrap=True, max_samples=150, oob_score=True, random_state=0)
    fit_batches(model, batches(X, y), memory=20_000).save(tmp_path / "model")
    assert_same_forest(fastforest.load(tmp_path / "model"), clone(model).fit(X, y), X)


def test_weights_and_groups(numbers, assert_same_forest):
    X, y = numbers
    weights = np.random.default_rng(0).lognormal(size=len(y)) * (np.arange(len(y)) > 500)
    for groups in (None, np.arange(len(y)) % 170):
        model = RandomForestRegressor(9, max_samples=200, oob_score=True, random_state=0)
        fit_batches(model, batches(X, y, weights, groups), memory=20_000)
        assert_same_forest(model, clone(model).fit(X, y, weights, groups), X)


def test_sparse_rows_and_several_outputs(numbers, assert_same_forest):
    X, y = sparse.csr_array(np.where(numbers[0] > 0.5, numbers[0], 0)), numbers[1]
    y = np.stack([y, y[::-1] * 2], axis=1)
    model = RandomForestClassifier(4, max_samples=300, random_state=0)
    assert_same_forest(fit_batches(model, batches(X, y)), clone(model).fit(X, y), X)


def test_poisson_judges_the_whole_target(numbers):
    X, y = numbers
    model = RandomForestRegressor(2, criterion="poisson")
    assert fit_batches(model, batches(X, y)).predict(X).min() >= 0
    with pytest.raises(ValueError, match="negative"):
        fit_batches(model, batches(X, y - 1))


def test_warm_start(numbers, assert_same_forest):
    X, y = numbers
    model = RandomForestClassifier(3, max_samples=99, oob_score=True, random_state=0)
    fit_batches(model, batches(X, y)).set_params(n_estimators=6, warm_start=True)
    assert_same_forest(fit_batches(model, batches(X, y)), clone(model).fit(X, y), X)


def test_memory_and_passes_follow_the_sample():
    passes = []

    def read_batches():
        passes.append(None)
        for seed in range(200):
            X = np.random.default_rng(seed).random((10_000, 2), np.float32)
            yield X, X[:, 0] > 0.5

    model = fit_batches(RandomForestClassifier(1, max_samples=9), read_batches)  # imports
    passes.clear()
    tracemalloc.start()
    fit_batches(model.set_params(n_estimators=10, max_samples=500), read_batches)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(passes) == 2
    assert peak < 2_000_000  # under a byte a row


@pytest.mark.parametrize(
    ("second", "message"),
    [
        (lambda X, y: (X.assign(size="big"), y), "disagree.*'size'"),
        (lambda X, y: (X.drop(columns="day"), y), "disagree.*'day'"),
        (lambda X, y: (X, np.arange(len(y)) % 2), "types of label"),
        (lambda X, y: (X, y[:5]), "inconsistent numbers"),
        (lambda X, y: (X, y, np.ones(len(y))), "Only some batches have sample_weight"),
    ],
)
def test_batches_that_disagree(table, second, message):
    model = RandomForestClassifier(2)
    with pytest.raises(ValueError, match=message):
        fit_batches(model, lambda: [table, second(*table)])
    assert not hasattr(model, "classes_")


def test_data_that_changes_between_passes(numbers):
    X, y = numbers
    for later in ([], [(X[1:], y[1:])], [(X, y)] * 2, [(X, y + 1)], [(X[::-1], y[::-1])]):
        passes = iter([[(X, y)], later])
        with pytest.raises(ValueError, match="changed between two passes"):
            fit_batches(RandomForestClassifier(2, oob_score=True), passes.__next__)


def test_refusals(numbers):
    with pytest.raises(ValueError, match="0 rows"):
        fit_batches(RandomForestClassifier(), batches(*numbers, cuts=(0, 0)))
    with pytest.raises(TypeError, match="DecisionTreeClassifier"):
        fit_batches(DecisionTreeClassifier(), batches(*numbers))
    with pytest.raises(ValueError, match="importance='permutation'"):
        fit_batches(RandomForestClassifier(importance="permutation"), batches(*numbers))
    with pytest.raises(ValueError, match="QuantileForestRegressor"):
        fit_batches(fastforest.QuantileForestRegressor(), batches(*numbers))
