"""A forest is the same bits in every build, on any threads, and however its table was coded."""

from importlib import import_module

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import sparse

import fastforest
from fastforest._core.training import builder, coding, growing
from fastforest._core.trees import forest
from fastforest._kernels import BUILDS

FORESTS = {
    "two classes": ("RandomForestClassifier", {}),
    "many classes": ("RandomForestClassifier", {"min_samples_leaf": 3}),
    "entropy": ("RandomForestClassifier", {"criterion": "entropy", "class_weight": "balanced"}),
    "squared": ("RandomForestRegressor", {}),
    "poisson": ("RandomForestRegressor", {"criterion": "poisson", "max_leaf_nodes": 300}),
    "absolute": ("RandomForestRegressor", {"criterion": "absolute_error", "max_depth": 5}),
    "monotonic": ("RandomForestRegressor", {"monotonic_cst": [1, 0, -1, 0, 0, 0, 0]}),
    "extra classes": ("ExtraTreesClassifier", {}),
    "extra numbers": ("ExtraTreesRegressor", {"bootstrap": True}),
}


def make_table(rows, seed=0, missing=True):
    """Smooth, tied, mostly zero, finer than float32, a category, constant, partly missing.

    The category interacts with two columns, so that nodes draw its order again.
    """
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, 7))
    y = np.exp(X[:, 0] / 2 - X[:, 2] / 3 + np.sin(X[:, 3]) / 2 + random.normal(size=rows) / 3)
    X[:, 1], X[:, 2] = np.round(2 * X[:, 1]), np.maximum(X[:, 2] - 1, 0)
    X[:, 3], X[:, 4], X[:, 5] = 1e9 + X[:, 3], random.integers(40, size=rows), 5
    y *= np.where((X[:, 4] % 2 == 0) ^ (X[:, 0] > 0) ^ (X[:, 4] % 3 * X[:, 1] > 0), 2, 0.5)
    X[random.random(rows) < 0.2 * missing, 6] = np.nan
    return X, y


def fit(name, X, y, weights=None, **parameters):
    kind, own = FORESTS[name]
    if kind.endswith("Classifier"):
        y = np.minimum(y * 4, 11).astype(int) if name == "many classes" else y > 1
    parameters = {"n_estimators": 3, "categorical_features": [4], "random_state": 0} | parameters
    return getattr(fastforest, kind)(**(parameters | own)).fit(X, y, weights)


def answers(model, X):
    return getattr(model, "predict_proba", model.predict)(X)


def assert_same_trees(first, second):
    for one, other in zip(first._fitted.forest.trees, second._fitted.forest.trees, strict=True):
        for mine, theirs in zip(one, other, strict=True):
            assert np.asarray(mine).tobytes() == np.asarray(theirs).tobytes()


@pytest.mark.skipif(len(BUILDS) == 1, reason="this processor runs one build")
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("name", FORESTS)
def test_every_build_gives_the_same_bits(name, weighted, monkeypatch):
    X, y = make_table(6_000, missing=weighted)
    weights = np.random.default_rng(1).uniform(0.1, 3, len(y)) if weighted else None
    results = []
    for build in BUILDS:
        for user, folder, kernel in ((builder, "grow", "growth"), (forest, "predict", "routing")):
            module = import_module(f"fastforest._kernels.{folder}.{kernel}_{build}")
            monkeypatch.setattr(user, kernel, module)
        model = fit(name, X, y, weights)
        results.append((model, answers(model, X + 0.01 * (np.arange(7) != 4))))
    assert_same_trees(results[0][0], results[1][0])
    assert_array_equal(results[0][1], results[1][1])


@pytest.mark.parametrize("name", FORESTS)
def test_threads_that_share_a_tree_grow_the_same_one(name):
    X, y = make_table(8_000)
    alone, shared = (fit(name, X, y, n_estimators=1, n_jobs=jobs) for jobs in (1, 3))
    assert_same_trees(alone, shared)
    assert name != "squared" or len(shared._fitted.forest.trees[0].orders) > 2


@pytest.mark.parametrize("name", ["two classes", "squared", "extra numbers"])
def test_a_table_coded_in_waves_grows_the_same_trees(name, monkeypatch):
    X, y = make_table(3_000)
    whole = fit(name, X, y, n_jobs=1)
    monkeypatch.setattr(coding, "TWO_COPIES_CELLS", 7_000)
    assert_same_trees(whole, fit(name, X, y, n_jobs=1))


@pytest.mark.parametrize("name", ["two classes", "entropy", "squared", "extra numbers"])
def test_a_sparse_table_grows_the_same_trees(name):
    X, y = make_table(2_000, missing=False)
    X[:40, 2], X[30:50, 0] = np.inf, -np.inf
    tables = (X, sparse.csr_array(X))
    assert_same_trees(*(fit(name, table, y, categorical_features=None) for table in tables))


@pytest.mark.parametrize("max_features", [1, 1.0])
@pytest.mark.parametrize("columns", [1, 3, 15, 16, 31, 46, 61, 70])
def test_packed_rows_of_any_length_give_the_keys_of_a_sparse_table(columns, max_features):
    """Keys of 6 to 11 bits straddle words and records, and rows are read whole or by key."""
    random = np.random.default_rng(columns)
    X = random.integers(0, 2 ** (6 + np.arange(columns) % 6), (2_000, columns))
    y = X[:, -1] / X[:, -1].max() + random.normal(size=len(X))
    settings = {"categorical_features": None, "max_features": max_features, "n_estimators": 1}
    assert_same_trees(*(fit("squared", table, y, **settings) for table in (X, sparse.csr_array(X))))


@pytest.mark.parametrize("limits", [{}, {"min_samples_split": 5, "max_features": 1}])
@pytest.mark.parametrize("name", ["two classes", "many classes"])
def test_small_branches_of_classes_grow_as_they_do_node_by_node(name, limits):
    """A least weight that every leaf has turns the builders of whole branches off."""
    X, y = make_table(3_000, missing=False)
    whole, by_node = (
        fit(name, X, y, min_weight_fraction_leaf=least, **limits) for least in (0, 1e-12)
    )
    assert_same_trees(whole, by_node)


@pytest.mark.parametrize("rows", [2, 40, 64])
def test_a_few_distinct_values_are_ranked_as_many_are(rows):
    X = np.random.default_rng(rows).normal(size=(rows, 4))
    X[0, 1], X[0, 2], X[0, 3] = X[1, 1], X[1, 2] + 1e-12, np.nan
    for column in X.T:
        tree = fastforest.DecisionTreeRegressor().fit(column[:, None], np.arange(rows))
        assert tree.get_n_leaves() == len(np.unique(column))


def test_trees_grown_in_batches_are_those_grown_one_by_one(monkeypatch):
    X, y = make_table(150)
    settings = {"n_estimators": 61, "n_jobs": 2, "class_weight": "balanced_subsample"}
    in_batches = fit("two classes", X, y, **settings)
    monkeypatch.setattr(growing, "BATCH_SIZE", 1)
    assert_same_trees(in_batches, fit("two classes", X, y, **settings))


@given(
    name=st.sampled_from(list(FORESTS)),
    rows=st.integers(1, 700),
    seed=st.integers(0, 2**31),
    missing=st.booleans(),
    batch=st.sampled_from([1, 3, 5, 31, 32, 70, 257]),
)
def test_training_rows_reach_the_leaves_that_count_them(name, rows, seed, missing, batch):
    X, y = make_table(rows, seed, missing)
    X[:, 4] %= 20  # with more levels, a tree hides some rows'
    model = fit(name, X, y, random_state=seed)
    leaves = model.apply(X)
    for tree, drawn, found in zip(model, model.estimators_samples_, leaves.T, strict=True):
        counts = np.bincount(found[np.unique(drawn)], minlength=tree.tree_.node_count)
        assert_array_equal(counts, tree.tree_.n_node_samples * (tree.tree_.children_left < 0))
    assert_array_equal(model.apply(X[:batch]), leaves[:batch])
    assert_array_equal(answers(model, X[:batch]), answers(model, X)[:batch])
