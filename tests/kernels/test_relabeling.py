"""With the log-rank relabeler, every split has the best statistic that trying each cut can find."""

from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from fastforest._kernels import growth, routing
from fastforest._kernels.base.arrays import Cancel
from fastforest._kernels.base.formats import ABSOLUTE, SQUARED
from fastforest._kernels.base.table import Table
from fastforest._kernels.encoding.ranks import RankingScratch, Ranks

FIELDS = ("root", "nodes", "exact", "orders", "levels", "labels", "values", "weights", "counts")
PATHS = {
    "all_pairs": {"all_pairs_limit": 1_000},
    "histogram": {"all_pairs_limit": 0},
    "streamed": {"all_pairs_limit": 0, "key_budget": 0},
    "usual": {},
}


def rank(X, n_codes=None, random_cuts=False):
    n_rows, n_columns = X.shape
    ranks = Ranks(Table(X), np.int32(n_codes or [0] * n_columns), random_cuts)
    ranks.code_columns(0, n_columns, RankingScratch(), Cancel())
    if sparse.issparse(X):
        ranks.transpose()
    else:
        ranks.lay_out_rows()
        ranks.pack_rows(0, n_rows, 0, n_columns)
    return ranks


def make_builder(ranks, n_columns, targets, relabeler, **rules):
    rules = {
        "criterion": SQUARED,
        "positive_sums": False,
        "random_cuts": False,
        "hides_levels": True,
        "max_features": n_columns,
        "max_features_per_tree": n_columns,
        "max_depth": 99,
        "max_leaf_nodes": 0,
        "min_samples_split": 2,
        "min_samples_leaf": 1,
        "min_weight_fraction_leaf": 0,
        "min_gain": 0,
    } | rules
    return growth.TreeBuilder(ranks, targets, 1, rules, None, False, Cancel(), relabeler)


def as_tree(parts):
    tree = SimpleNamespace(**dict(zip(FIELDS, parts, strict=False)))
    tree.values = tree.values.reshape(-1, 1)
    tree.splits, tree.column_bits = tree.nodes, 0
    return tree


def find_leaves(tree, X, n_codes=None):
    leaves = np.empty((1, len(X)), np.int32)
    router = routing.Router([tree], np.int32(n_codes or [0] * X.shape[1]), 1)
    router.find_leaves(Table(X), 0, len(X), leaves)
    return leaves[0]


def log_rank(lefts, time, event, weights):
    """For each mask, the sum over both sides of (observed - expected)**2 / expected events."""
    times = np.unique(time[event > 0])
    at_risk = (time[:, None] >= times) * weights[:, None]
    ending = (time[:, None] == times) * (event * weights)[:, None]
    shares = at_risk @ (ending.sum(axis=0) / at_risk.sum(axis=0))
    total = 0
    for side in (lefts, ~lefts):
        observed, expected = side @ ending.sum(axis=1), side @ shares
        with np.errstate(invalid="ignore", divide="ignore"):
            total += np.where(expected > 0, (observed - expected) ** 2 / expected, -np.inf)
    return total


def every_cut(X):
    """A mask of the left side for each column, value, and side of the missing rows."""
    masks = [column <= np.unique(column)[:, None] for column in X.T]
    masks += [mask | np.isnan(column) for mask, column in zip(masks, X.T, strict=True)]
    return np.vstack(masks)


def make_data(random, rows, n_times, missing):
    """Many rows are censored before any event, and so have no weight in the search."""
    X = random.normal(size=(rows, 4))
    X[:, 1], X[:, 2] = np.round(2 * X[:, 1]), np.maximum(X[:, 2], 0)
    ends = 0.2 + random.exponential(np.exp(X[:, 0] - X[:, 1] / 3))
    censored = random.exponential(2, rows)
    X[random.random(rows) < 0.2 * missing, 3] = np.nan
    time = np.minimum(ends, censored)
    return X, np.ceil(time * n_times) if n_times else time, 1.0 * (ends <= censored)


def check_tree(
    rows, seed, path, n_times=0, spread=0, missing=False, stored=False, groups=(0, 0), **rules
):
    random = np.random.default_rng(seed)
    X, time, event = make_data(random, rows, n_times, missing)
    draws = random.poisson(1, rows) + (np.arange(rows) == 0)
    bag = np.flatnonzero(draws).astype(np.int32)
    given = np.exp(spread * random.normal(size=rows)) if spread else None
    ranks = rank(sparse.csc_array(X) if stored else X, None, rules.get("random_cuts", False))
    builder = make_builder(ranks, 4, time, ("log_rank", np.c_[time, event], groups), **rules)
    builder.force_paths(**PATHS[path])
    tree = as_tree(builder.grow(((seed, bag, np.int32(draws[bag]), given),))[0])

    weights = np.longdouble(draws * given if spread else draws)[bag]
    X, time, event, leaves = X[bag], time[bag], event[bag], find_leaves(tree, X[bag])
    assert_array_equal(tree.counts, np.bincount(leaves))
    assert_allclose(tree.weights, np.bincount(leaves, weights.astype(float)))
    amounts = np.c_[1 - event, event, np.ones(len(bag)), weights]
    least_weight = rules.get("min_weight_fraction_leaf", 0) * weights.sum() * (1 - 1e-12)
    least = [*groups, rules.get("min_samples_leaf", 1), least_weight]

    def score(lefts, inside):
        allowed = np.minimum(lefts @ amounts[inside], ~lefts @ amounts[inside]) >= least
        statistics = log_rank(lefts, time[inside], event[inside], weights[inside])
        return np.where(allowed.all(axis=1), statistics, -np.inf)

    branches = [(tree.root, 0, len(tree.nodes), 0)]  # a node, its first and last leaf, and depth
    for node, first, last, depth in branches:
        inside = (first <= leaves) & (leaves <= last)
        best = 0 if rules.get("random_cuts") else score(every_cut(X[inside]), inside).max()
        rounding = 1e-9 * (weights @ (event * inside))
        if first == last:
            assert best <= rounding or depth == rules.get("max_depth")
            continue
        assert score(leaves[None, inside] <= node, inside)[0] >= best * (1 - 1e-5) - rounding
        left, right = node + tree.nodes["children"][node]
        branches += [(left, first, node, depth + 1), (right, node + 1, last, depth + 1)]
    return tree, builder.counters()


@pytest.mark.parametrize("spread", [0, 1])
@pytest.mark.parametrize("n_times", [0, 3])
@pytest.mark.parametrize("path", ["all_pairs", "histogram", "streamed"])
def test_every_path_finds_the_best_statistic(path, n_times, spread):
    tree, counters = check_tree(600, 0, path, n_times, spread, True, max_depth=4)
    assert len(tree.nodes) > 3
    assert counters[path]


@pytest.mark.parametrize("random_cuts", [False, True])
@pytest.mark.parametrize(
    "limit", [{"groups": (0, 6)}, {"groups": (9, 4)}, {"min_weight_fraction_leaf": 0.08}], ids=str
)
def test_children_keep_their_events_and_their_sample_weight(limit, random_cuts):
    tree, _ = check_tree(500, 1, "usual", 0, 1, True, random_cuts=random_cuts, **limit)
    assert 4 < len(tree.nodes) < 30


@given(
    rows=st.integers(1, 300),
    seed=st.integers(0, 2**31),
    path=st.sampled_from(list(PATHS)),
    n_times=st.sampled_from([0, 0.01, 1, 10]),
    spread=st.sampled_from([0, 0, 1, 6]),
    missing=st.booleans(),
    stored=st.booleans(),
    groups=st.sampled_from([(0, 0), (0, 0), (0, 1), (3, 2)]),
    min_samples_leaf=st.sampled_from([1, 3, 15]),
    min_weight_fraction_leaf=st.sampled_from([0, 0, 0.1]),
    random_cuts=st.sampled_from([False, False, False, True]),
)
def test_random_nodes_find_the_best_allowed_statistic(**options):
    check_tree(**options)


def whole_bag(rows):
    return 0, np.arange(rows, dtype=np.int32), np.ones(rows, np.int32), None


def test_a_node_without_events_is_a_leaf():
    time = np.arange(50.0)
    builder = make_builder(
        rank(time[:, None]), 1, time, ("log_rank", np.c_[time, 0 * time], (0, 0))
    )
    assert as_tree(builder.grow((whole_bag(50),))[0]).counts.tolist() == [50]


def test_rows_with_equal_keys_and_targets_are_not_merged():
    random = np.random.default_rng(0)
    X = random.integers(3, size=(10_000, 2)).astype(float)
    data = np.c_[random.exponential(1 + X[:, 0]), np.ones(len(X))]
    ranks, merged = rank(X), []
    for relabeler in (None, ("log_rank", data, (0, 0))):
        builder = make_builder(ranks, 2, data[:, 1].copy(), relabeler)
        tree = as_tree(builder.grow((whole_bag(len(X)),))[0])
        merged.append(builder.counters()["merged_rows"])
    assert merged == [len(X) - 9, 0]
    assert len(tree.counts) == 9


def test_builders_with_other_targets_do_not_share_their_duplicates():
    X = np.arange(10_000.0)[:, None] % 3
    ranks = rank(X)
    builders = [make_builder(ranks, 1, np.arange(10_000.0) % size, None) for size in (3, 15)]
    for builder in builders:
        builder.grow((whole_bag(len(X)),))
    assert [len(X) - builder.counters()["merged_rows"] for builder in builders] == [3, 15]


def test_levels_are_ordered_by_their_hazard_even_if_some_have_no_weight():
    random = np.random.default_rng(0)
    codes = random.integers(1, 61, 6_000)
    is_frail, is_lost = codes % 2 == 0, codes > 55
    time = np.where(is_lost, 0.5, 1 + random.exponential(np.where(is_frail, 1, 5)))
    X, data = codes[:, None].astype(float), np.c_[time, ~is_lost]
    builder = make_builder(
        rank(X, [61]), 1, time, ("log_rank", data, (0, 0)), max_depth=1, min_samples_leaf=50
    )
    leaves = find_leaves(as_tree(builder.grow((whole_bag(len(X)),))[0]), X, [61])
    assert abs(np.corrcoef(leaves[~is_lost], is_frail[~is_lost])[0, 1]) == pytest.approx(1)


def test_builders_that_share_a_tree_grow_the_same_one():
    X, time, event = make_data(np.random.default_rng(0), 2_000, 20, True)
    arguments = rank(X), 4, time, ("log_rank", np.c_[time, event], (0, 2))
    owner, *others = (make_builder(*arguments, max_features=2) for _ in range(3))
    splits, orders, tasks = owner.grow_branch(owner, owner.start(*whole_bag(len(X))), True)
    parts = [
        other.grow_branch(owner, task, False) for other, task in zip(others, tasks, strict=True)
    ]
    shared = owner.finish(np.concatenate([splits, *(part[0] for part in parts)]), orders)
    for mine, theirs in zip(shared, others[0].grow((whole_bag(len(X)),))[0], strict=True):
        assert_array_equal(mine, theirs)


@pytest.mark.parametrize(
    ("name", "columns", "rules", "message"),
    [
        ("wilcoxon", 2, {}, "no relabeler 'wilcoxon', only log_rank"),
        ("log_rank", 3, {}, "array of 20 elements"),
        ("log_rank", 2, {"criterion": ABSOLUTE}, "squared error"),
    ],
)
def test_a_relabeler_that_does_not_fit_is_refused(name, columns, rules, message):
    relabeler = name, np.ones((10, columns)), (0, 0)
    with pytest.raises(ValueError, match=message):
        make_builder(rank(np.ones((10, 1))), 1, np.ones(10), relabeler, **rules)
