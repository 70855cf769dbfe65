"""Rows end where following `tree_`, one node at a time, takes them."""

import signal
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats

import fastforest
from fastforest import (
    DecisionTreeRegressor,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from fastforest._kernels.base.formats import NODE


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


def with_trees(model, trees):
    fitted = model._fitted
    return model._set_fitted(replace(fitted, forest=replace(fitted.forest, trees=tuple(trees))))


def untidy_table(n_rows, seed):
    """Columns of many values and of few, with gaps, infinities and both zeros."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(n_rows, 6)).astype(np.float32)
    X[:, 1], X[:, 2] = X[:, 1].round(), np.sign(X[:, 2])
    y = X[:, 0] * X[:, 1] + X[:, 2:].sum(axis=1)
    for value in (np.nan, np.inf, -np.inf, 0.0, -0.0):
        X[:, 3:5][random.random((n_rows, 2)) < 0.03] = value
    return X, y


def new_rows(trees):
    """Some are on a threshold, and some have a gap where training had none."""
    X, random = untidy_table(1_100, 1)[0], np.random.default_rng(2)
    for row in X[::3]:
        tree = trees[random.integers(len(trees))]
        node = random.choice(np.flatnonzero(tree.children_left >= 0)[:20])
        row[tree.feature[node]] = np.clip(tree.threshold[node], -9, 9)
    X[300:400:7, 0] = np.nan
    return X


def ranked_into(n_classes):
    return lambda y: y.argsort().argsort() * n_classes // len(y)


TASKS = {
    "regression": (RandomForestRegressor, lambda y: y),
    "seven outputs": (RandomForestRegressor, lambda y: y[:, None] ** np.arange(7)),
    "two classes": (RandomForestClassifier, ranked_into(2)),
    "five classes": (RandomForestClassifier, ranked_into(5)),
    "150 classes": (RandomForestClassifier, ranked_into(150)),
}


@pytest.mark.parametrize(("kind", "target"), TASKS.values(), ids=TASKS)
@pytest.mark.parametrize(("n_trees", "depth"), [(127, 3), (30, 8), (30, None)])
def test_rows_leave_the_tops_where_the_nodes_send_them(n_trees, depth, kind, target):
    X, y = untidy_table(3_000, 0)
    model = kind(n_trees, max_depth=depth, random_state=0).fit(X, target(y))
    predict, forest = getattr(model, "predict_proba", model.predict), model._fitted.forest
    trees = [member.tree_ for member in model]
    new = new_rows(trees)
    leaves = np.column_stack([follow(tree, new) for tree in trees])
    assert_array_equal(model.apply(new), leaves)
    in_lanes = predict(new)
    assert not forest.values.uses_tops, "the first small batch does not pay for them"
    for container in map(CONTAINERS.get, ["rows", "columns", "float64", "unaligned"]):
        assert_array_equal(model.apply(container(new)), leaves)
        assert_array_equal(predict(container(new)), in_lanes)
    assert forest.values.uses_tops
    assert forest.node_ids.uses_tops


def test_tops_stop_at_splits_that_need_a_lookup(interacting):
    X, y = interacting
    X = X.assign(c=1.7e9 + X.c)
    model = RandomForestRegressor(40, max_features=1, random_state=0).fit(X[:4_000], y[:4_000])
    forest = model._fitted.forest
    assert all(tree.exact is not None and tree.orders is not None for tree in forest.trees)
    in_lanes = np.concatenate([model.predict(X[at : at + 100]) for at in range(3_500, 4_500, 100)])
    assert not forest.values.uses_tops
    assert_array_equal(model.predict(X)[3_500:4_500], in_lanes)
    assert forest.values.uses_tops


@pytest.mark.parametrize("rows", [1, 20, 9_000])
@pytest.mark.parametrize("every", [1, 3])
def test_full_nodes_send_rows_where_compact_ones_do(every, rows):
    X, y = untidy_table(2_000, 0)
    model = RandomForestClassifier(20, random_state=0).fit(X, y > 0)
    new, trees = untidy_table(rows, 1)[0], list(model._fitted.forest.trees)
    assert all(tree.splits.itemsize == 8 and tree.labels.itemsize == 1 for tree in trees)
    expected = model.apply(new), model.predict_proba(new)
    trees[::every] = [tree.expanded() for tree in trees[::every]]
    with_trees(model, trees)
    assert_array_equal(model.apply(new), expected[0])
    assert_array_equal(model.predict_proba(new), expected[1])


@pytest.mark.parametrize("rows", [1, 5, 9_000])
@pytest.mark.parametrize("is_compact", [False, True])
def test_lone_leaves_have_no_node_to_read(is_compact, rows):
    X, y = untidy_table(300, 0)
    model = RandomForestRegressor(30, random_state=0).fit(X, y)
    lone = DecisionTreeRegressor().fit(X, 0 * y)._fitted.forest.trees[0]
    trees, new = list(model._fitted.forest.trees), untidy_table(rows, 1)[0]
    expected = model.apply(new) * (np.arange(30) % 3 > 0)
    if not is_compact:
        lone, trees = lone.expanded(), [tree.expanded() for tree in trees]
    garbage = np.full(16, 255, np.uint8).view(lone.splits.dtype)
    trees[::3] = [lone._replace(splits=garbage[:0])] * 10
    assert_array_equal(with_trees(model, trees).apply(new), expected)


def chain(n_splits, X):
    """A tree that predicts the last column, rounded up, with a step down for each unit."""
    model = DecisionTreeRegressor().fit(X, np.zeros(X.shape[0]))
    nodes, ones = np.zeros(n_splits, NODE), np.ones(n_splits + 1, np.uint8)
    nodes["threshold"], nodes["feature"] = np.arange(n_splits) - n_splits, X.shape[1] - 1
    nodes["children"][:-1, 1] = 1
    values = np.arange(-n_splits, 1.0)[:, None]
    tree = model._fitted.forest.trees[0]._replace(values=values, weights=ones, counts=ones)
    return with_trees(model, [tree.with_nodes(0, nodes)])


@pytest.mark.parametrize(("n_splits", "node_bytes"), [(4_096, 8), (4_097, 16)])
def test_a_tree_keeps_full_nodes_if_compact_ones_cannot_number_it(n_splits, node_bytes, tmp_path):
    y = np.array([-n_splits, -77, -1, 0.0])
    X = sparse.csr_array((y, (range(4), [2**15 - 1] * 4)))
    chain(n_splits, X).save(tmp_path / "model.forest")
    model = fastforest.load(tmp_path / "model.forest", mmap=True)
    assert model._fitted.forest.trees[0].splits.itemsize == node_bytes
    assert_array_equal(model.predict(X), y)


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs an alarm")
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("n_jobs", [1, 2])
def test_ctrl_c_is_heard_in_a_very_deep_tree(n_jobs, container):
    """Unheard, one block of these rows would take the best part of an hour."""
    model = chain(1_000_000, np.zeros((1, 1))).set_params(n_jobs=n_jobs)
    X = container(np.zeros((8_000_000, 1), np.float32))
    handler = signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_REAL, 0.3)
    try:
        with pytest.raises(KeyboardInterrupt):
            model.predict(X)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, handler)
