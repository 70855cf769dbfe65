"""Rows end where following `tree_`, one node at a time, takes them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats

from fastforest import DecisionTreeRegressor, ExtraTreesRegressor, RandomForestClassifier


def follow(tree, X):
    nodes = np.zeros(len(X), int)
    for _ in range(tree.max_depth):
        values = X[np.arange(len(X)), tree.feature[nodes]]
        left = np.where(
            np.isnan(values), tree.missing_go_to_left[nodes], values <= tree.threshold[nodes]
        )
        children = np.where(left, tree.children_left[nodes], tree.children_right[nodes])
        nodes = np.where(children < 0, nodes, children)
    return nodes


CONTAINERS = {
    "rows": np.asarray,
    "columns": np.asfortranarray,
    "sparse": sparse.csr_array,
    "float64": lambda X: X.astype(np.float64),
    "every other row": lambda X: X.repeat(2, axis=0)[::2],
    "every other column": lambda X: X.repeat(2, axis=1)[:, ::2],
    "backwards": lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
    "unaligned": lambda X: np.ndarray(X.shape, X.dtype, b"." + X.tobytes(), offset=1),
}


@pytest.mark.parametrize("container", CONTAINERS.values(), ids=CONTAINERS)
@pytest.mark.parametrize(("columns", "rows"), [(3, 1), (3, 33), (3, 1_500), (90, 700), (9_000, 40)])
def test_rows_follow_the_nodes(columns, rows, container):
    random = np.random.default_rng(0)
    X = random.normal(size=(400 + rows, columns)).astype(np.float32)
    y = np.digitize(X[:, 0] + X[:, 1] * X[:, 2], [1, 2])
    X[random.random(X.shape) < 0.3] = 0
    X[random.random(X.shape) < 0.05] = np.nan
    model = RandomForestClassifier(12, random_state=0).fit(X[:400], y[:400])
    trees = [member.tree_ for member in model]
    leaves = np.column_stack([follow(tree, X[400:]) for tree in trees])
    assert_array_equal(model.apply(container(X[400:])), leaves)
    shares = [tree.value[found, 0] for tree, found in zip(trees, leaves.T, strict=True)]
    assert_allclose(model.predict_proba(container(X[400:])), np.mean(shares, axis=0))


@pytest.mark.parametrize("rows", [1, 5, 700])
def test_rows_follow_the_nodes_of_a_forest_larger_than_the_cache(rows):
    random = np.random.default_rng(0)
    X, new = random.normal(size=(20_000, 4)), random.normal(size=(rows, 4))
    model = ExtraTreesRegressor(5, random_state=0).fit(X, random.normal(size=len(X)))
    leaves = [follow(member.tree_, new) for member in model]
    assert_array_equal(model.apply(new), np.column_stack(leaves))


@pytest.mark.parametrize("scale", [1, 1e-60])
def test_sparse_rows_leave_the_path_of_zeros_where_dense_ones_do(scale):
    random = np.random.default_rng(0)
    X = random.normal(size=(900, 300)) * (random.random((900, 300)) < 0.02) * scale
    y = random.integers(2, size=len(X))
    dense, stored = (
        RandomForestClassifier(30, oob_score=True, random_state=0).fit(rows, y)
        for rows in (X, sparse.csr_array(X))
    )
    assert_array_equal(stored.apply(sparse.csr_array(X)), dense.apply(X))
    assert_array_equal(stored.oob_decision_function_, dense.oob_decision_function_)


@pytest.mark.parametrize("rows", [1, 300])
@pytest.mark.parametrize(("below", "above"), [(1.7e9, 1.7e9 + 2), (1e-60, 3e-60), (-4e300, -2e300)])
def test_a_threshold_that_float32_cannot_place_is_still_midway(below, above, rows):
    model = DecisionTreeRegressor().fit([[below], [above]], [0, 1])
    middle = model.tree_.threshold[0]
    assert middle == pytest.approx(below / 2 + above / 2, rel=1e-15, abs=0)
    assert_array_equal(model.predict(np.full((rows, 1), middle)), 0)
    assert_array_equal(model.predict(np.full((rows, 1), np.nextafter(middle, np.inf))), 1)


@pytest.mark.parametrize("distinct", [5, 3_000])
@pytest.mark.parametrize(("offset", "scale"), [(0, 1), (-3, 7), (1.7e9, 50), (0, 1e-60)])
def test_random_cuts_are_uniform_over_skewed_values(offset, scale, distinct):
    x = np.resize(np.linspace(0, 1, distinct) ** 4, 3_000)
    model = ExtraTreesRegressor(400, max_depth=1, random_state=0)
    model.fit(offset + scale * x[:, None], x)
    cuts = (np.array([member.tree_.threshold[0] for member in model]) - offset) / scale
    assert stats.kstest(cuts, "uniform").pvalue > 0.001
