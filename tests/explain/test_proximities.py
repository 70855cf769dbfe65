from importlib import import_module
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastforest import DecisionTreeClassifier, RandomForestClassifier, RandomForestRegressor
from fastforest._kernels import BUILDS
from fastforest.explain import (
    _nearest,
    oob_proximity,
    outlier_scores,
    proximity,
    proximity_coordinates,
)


def all_proximities(model, X):
    leaves = model.apply(X).reshape(X.shape[0], -1)
    return sum(tree[:, None] == tree for tree in leaves.T) / leaves.shape[1]


def assert_nearest(found, dense, top_k):
    assert found.has_canonical_format
    assert (found.data > 0).all()
    assert_array_equal(found.data, dense[found.nonzero()])
    assert np.diff(found.indptr).max() <= top_k
    assert_array_equal(np.sort(found.toarray())[:, -top_k:], np.sort(dense)[:, -top_k:])


@pytest.mark.parametrize("top_k", [1, 7, 10**9])
def test_proximities_are_the_largest_of_all(case, top_k):
    dense = all_proximities(case.model, case.X)
    assert_nearest(proximity(case.model, case.X[:9], top_k, reference=case.X), dense[:9], top_k)
    np.fill_diagonal(dense, 0)
    assert_nearest(proximity(case.model, case.X, top_k), dense, top_k)


@pytest.mark.parametrize("max_depth", [1, 3, 6, None])
def test_large_leaves_are_skipped_without_loss(max_depth):
    X = np.random.default_rng(0).normal(size=(1200, 6)).round(1)
    model = RandomForestClassifier(40, max_depth=max_depth, random_state=0, n_jobs=1)
    dense = all_proximities(model.fit(X, X[:, 0] + X[:, 1] > 0), X) - np.eye(1200)
    found = proximity(model, X)
    assert_nearest(found, dense, 10)
    assert (proximity(model.set_params(n_jobs=3), X) != found).nnz == 0


def test_coordinates_are_classical_scaling(case):
    centring = np.eye(50) - 1 / 50
    products = centring @ all_proximities(case.model, case.X[:50]) @ centring
    points = proximity_coordinates(case.model, case.X[:50])
    sizes = np.linalg.eigvalsh(products)[:-3:-1]
    assert_allclose(points.T @ points, np.diag(sizes), atol=1e-6)
    assert_allclose(products @ points, points * sizes, atol=1e-5)


def test_a_stump_maps_to_two_points():
    X = np.arange(4.0)[:, None]
    points = proximity_coordinates(DecisionTreeClassifier().fit(X, [0, 0, 1, 1]), X)
    assert_allclose(np.abs(points), [[0.5**0.5, 0]] * 4, atol=1e-6)


def test_outlier_scores_follow_the_formula_and_find_a_wrong_label():
    y = np.arange(300) % 3
    X = np.random.default_rng(0).normal(size=(300, 4)) + 4 * y[:, None]
    y[0] = 2
    model = RandomForestClassifier(50, random_state=0).fit(X, y)
    raw = 1 / ((all_proximities(model, X) * (y[:, None] == y)) ** 2).sum(axis=1)
    scores = outlier_scores(model, X, y, top_k=300)
    for label in range(3):
        deviations = raw[y == label] - np.median(raw[y == label])
        assert_allclose(scores[y == label], deviations / np.abs(deviations).mean(), atol=1e-9)
    assert outlier_scores(model, X, y)[0] > 10
    assert_array_equal(outlier_scores(model, X), outlier_scores(model, X, model.predict(X)))


@pytest.mark.parametrize("top_k", [0, 1.5, True, None])
def test_a_bad_top_k_is_named(top_k):
    model = RandomForestRegressor(2).fit(np.eye(3), range(3))
    for function in (proximity, outlier_scores):
        with pytest.raises(ValueError, match="top_k must be"):
            function(model, np.eye(3), top_k=top_k)


@pytest.mark.parametrize("top_k", [1, 7, 10**9])
def test_out_of_bag_proximities_count_the_trees_that_left_both_rows_out(case, top_k):
    same, both = np.zeros((2, len(case.y), len(case.y)))
    for leaves, bag in zip(case.model.apply(case.X).T, case.model._fitted.forest.bags, strict=True):
        is_out = case.weights > 0
        is_out[bag.sampler.held(bag.seed)[0]] = False
        both += np.outer(is_out, is_out)
        same += np.outer(is_out, is_out) & (leaves[:, None] == leaves)
    dense = same / np.maximum(both, 1) * (1 - np.eye(len(both)))
    found = oob_proximity(case.model, case.X, case.y, top_k)
    assert_allclose(found.data, dense[found.nonzero()], atol=1e-9)
    assert_allclose(np.sort(found.toarray())[:, -top_k:], np.sort(dense)[:, -top_k:], atol=1e-9)


def test_out_of_bag_neighbours_do_not_share_a_label_of_noise():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(400, 10)), rng.integers(2, size=400)
    model = RandomForestClassifier(random_state=0).fit(X, y)
    plain, honest = proximity(model, X).nonzero(), oob_proximity(model, X, y).nonzero()
    assert np.mean(y[plain[0]] == y[plain[1]]) > 0.8
    assert np.mean(y[honest[0]] == y[honest[1]]) == pytest.approx(0.5, abs=0.03)


@pytest.mark.parametrize("build", BUILDS)
@pytest.mark.parametrize(("n_trees", "max_depth"), [(1, 1), (7, 2), (16, 4), (70, None)])
def test_huge_leaves_are_scanned_without_loss(monkeypatch, build, n_trees, max_depth):
    """More rows than one summary covers, and a last block that is not full."""
    kernel, scanned = import_module(f"fastforest._kernels.mates.blocks_{build}"), []

    def scan_rows(mates, indexed, asked, *rest):
        scanned.append(len(asked))
        return kernel.scan_rows(mates, indexed, asked, *rest)

    monkeypatch.setattr(_nearest, "blocks", SimpleNamespace(scan_rows=scan_rows))
    X = np.random.default_rng(n_trees).normal(size=(17_000, 5))
    y, some = X[:, 0] + X[:, 1] > 2, np.arange(0, len(X), 401)
    model = RandomForestClassifier(n_trees, max_depth=max_depth, random_state=0, n_jobs=1)
    leaves = model.fit(X, y).apply(X)
    same = leaves[some, None] == leaves
    found = proximity(model, X[some], 12, reference=X)
    assert_nearest(found, same.mean(axis=2), 12)
    assert (proximity(model, X[some[5:6]], 12, reference=X) != found[[5]]).nnz == 0

    same[np.arange(len(some)), some] = False
    found = proximity(model, X)
    assert_nearest(found[some], same.mean(axis=2), 10)
    assert sum(scanned) > len(X) / 2
    assert (proximity(model.set_params(n_jobs=3), X) != found).nnz == 0

    is_out = np.ones(leaves.shape, bool)
    for tree, rows in enumerate(model.estimators_samples_):
        is_out[rows, tree] = False
    both, scanned[:] = is_out[some, None] & is_out, []
    dense = (same & both).sum(axis=2) / np.maximum(both.sum(axis=2), 1)
    found = oob_proximity(model, X, y)[some]
    assert sum(scanned) > len(X) / 4
    assert_allclose(found.data, dense[found.nonzero()], atol=1e-9)
    assert_allclose(np.sort(found.toarray())[:, -10:], np.sort(dense)[:, -10:], atol=1e-9)
