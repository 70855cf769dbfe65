"""Every split of a grown tree has the best gain that sorting and trying each cut can find."""

from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import fastforest
from fastforest._kernels import growth

CLASS_CRITERIA = ("gini", "entropy")
PATHS = {
    "usual": {},
    "no all pairs": {"all_pairs_limit": 0},
    "all pairs": {"all_pairs_limit": 400},
    "streamed": {"all_pairs_limit": 0, "key_budget": 0},
    "subtracted": {"all_pairs_limit": 0, "subtracts": True},
}
SEARCHES = set(growth.PATHS)


@contextmanager
def counted(path="usual"):
    """Forces a path on the builders made inside, and gives their counters once it has ended."""
    real, builders, counters = growth.TreeBuilder, [], Counter()

    def make(*arguments, **keywords):
        builders.append(real(*arguments, **keywords))
        builders[-1].force_paths(**PATHS[path])
        return builders[-1]

    with mock.patch.object(growth, "TreeBuilder", make):
        yield counters
    for builder in builders:
        counters.update(builder.counters())


def searches_in(counters):
    return {name for name in SEARCHES if counters[name]}


@dataclass
class Oracle:
    """A sort-per-node splitter in extended precision, with both sides summed on their own."""

    criterion: str
    min_rows: int = 1
    min_weight: float = 0

    def prefix_losses(self, y, w):
        """The weighted impurity of each prefix of the rows, less a term that no cut changes."""
        if self.criterion == "absolute_error":
            costs = np.abs(y[:, None] - y[None]) * w[:, None, None]
            return costs.cumsum(axis=0).min(axis=1).sum(axis=1)
        weight, sums = w.cumsum()[:, None], (w[:, None] * y).cumsum(axis=0)
        if self.criterion in ("gini", "squared_error"):
            return -(sums**2 / weight).sum(axis=1)
        losses = -(sums * np.log(np.where(sums > 0, sums / weight, 1))).sum(axis=1)
        return np.where((sums > 0).all(axis=1) | (self.criterion == "entropy"), losses, np.inf)

    def gains(self, y, w):
        """Of the cut after each row but the last."""
        if self.criterion in ("gini", "squared_error"):
            y = y - y[w.argmax()]
            y = y - w @ y / w.sum()
        left, right = self.prefix_losses(y, w), self.prefix_losses(y[::-1], w[::-1])[::-1]
        rows = np.arange(1, len(w))
        allowed = np.minimum(rows, len(w) - rows) >= self.min_rows
        allowed &= np.minimum(w.cumsum()[:-1], w[::-1].cumsum()[::-1][1:]) >= self.min_weight
        with np.errstate(invalid="ignore"):
            gains = left[-1] - left[:-1] - right[1:]
        return np.where(allowed & np.isfinite(gains), gains, -np.inf)

    def best_gain(self, X, y, w):
        best = -np.inf
        for column in X.T:
            for fill in (-np.inf, np.inf) if np.isnan(column).any() else (0,):
                values = np.where(np.isnan(column), fill, column)
                order = np.argsort(values)
                distinct = values[order][1:] > values[order][:-1]
                best = self.gains(y[order], w[order])[distinct].max(initial=best)
        return best

    def gain_of(self, goes_left, y, w):
        order = np.argsort(~goes_left, kind="stable")
        return self.gains(y[order], w[order])[goes_left.sum() - 1]

    def rounding(self, y, w):
        """What double precision cannot tell apart in this node."""
        if self.criterion in ("entropy", "poisson"):
            return 1e-13 * (w @ y).sum()
        power = 1 if self.criterion == "absolute_error" else 2
        return 1e-9 * (w @ np.abs(y - w @ y / w.sum()) ** power).sum()


def make_table(random, rows):
    """Columns that are smooth, tied, mostly zero, binary, and partly missing."""
    X = random.normal(size=(rows, 6))
    X[:, 1] = np.round(3 * X[:, 1])
    X[:, 2] *= random.random(rows) < 0.25
    X[:, 3] = X[:, 3] > 0.5
    X[:, 5] = np.round(X[:, 5], 1)
    signal = X[:, 0] * X[:, 3] + np.sin(3 * X[:, 4]) + 0.2 * X[:, 1] + X[:, 2]
    X[:, 4:][random.random((rows, 2)) < 0.2] = np.nan
    return X, signal


def make_targets(random, signal, criterion, classes, outputs, noise):
    y = signal[:, None] + noise * random.normal(size=(len(signal), outputs))
    if criterion in CLASS_CRITERIA:
        y = np.digitize(y, np.quantile(y, np.sort(random.uniform(0.05, 0.95, classes - 1))))
        return y, np.hstack([np.eye(classes)[labels] for labels in y.T])
    y = random.poisson(np.exp(np.clip(y / 2, -4, 4))).astype(float) if criterion == "poisson" else y
    y[0] += criterion == "poisson"
    return y, y


WEIGHTS = {
    "bootstrap": None,
    "mild": lambda random, rows: random.uniform(0.2, 5, rows),
    "skewed": lambda random, rows: np.exp(3 * random.normal(size=rows)),
    "wild": lambda random, rows: 10.0 ** random.integers(-6, 7, rows),
}


def check_tree(
    criterion,
    rows,
    seed=0,
    path="usual",
    weighting="bootstrap",
    classes=2,
    outputs=1,
    noise=1.0,
    container=np.asarray,
    missing=True,
    columns=6,
    **limits,
):
    random = np.random.default_rng(seed)
    X, signal = make_table(random, rows)
    X = np.c_[X, random.normal(size=(rows, columns - 6))]
    X = X if missing else np.nan_to_num(X)
    y, targets = make_targets(random, signal, criterion, classes, outputs, noise)
    weights = WEIGHTS[weighting] and WEIGHTS[weighting](random, rows)
    task = "Classifier" if criterion in CLASS_CRITERIA else "Regressor"
    forest = getattr(fastforest, f"RandomForest{task}")(
        1, criterion=criterion, max_features=None, bootstrap=weights is None, random_state=seed
    ).set_params(**limits)
    with counted(path) as counters:
        forest.fit(container(X), y[:, 0] if outputs == 1 else y, weights)
    if weights is None:
        weights = np.bincount(forest.estimators_samples_[0], minlength=rows)
    weights, targets = weights.astype(np.longdouble), targets.astype(np.longdouble)
    oracle = Oracle(
        criterion,
        forest.min_samples_leaf,
        forest.min_weight_fraction_leaf * weights.sum() * (1 - 1e-12),
    )
    tree = forest.estimators_[0].tree_
    passes = forest.decision_path(container(X))[0].T.toarray().astype(bool) & (weights > 0)
    assert_array_equal(passes.sum(axis=1), tree.n_node_samples)
    assert_allclose((passes @ weights).astype(float), tree.weighted_n_node_samples)
    for node, (inside, depth) in enumerate(zip(passes, tree.compute_node_depths(), strict=True)):
        y, w = targets[inside], weights[inside]
        if (y == y[0]).all() or depth - 1 == forest.max_depth:
            assert tree.children_left[node] == -1
            continue
        best = oracle.best_gain(X[inside], y, w)
        if tree.children_left[node] == -1:
            assert best == -np.inf, f"node {node} could have been split"
            continue
        found = oracle.gain_of(passes[tree.children_left[node]][inside], y, w)
        assert found >= best - 1e-5 * abs(best) - oracle.rounding(y, w), f"node {node}"
    return tree, counters


@pytest.mark.parametrize("weighting", WEIGHTS)
@pytest.mark.parametrize("path", ["no all pairs", "all pairs", "streamed"])
@pytest.mark.parametrize(
    ("criterion", "classes", "outputs"),
    [
        ("gini", 2, 1),
        ("gini", 5, 1),
        ("gini", 30, 1),
        ("gini", 3, 2),
        ("entropy", 2, 1),
        ("entropy", 7, 1),
        ("entropy", 2, 3),
        ("squared_error", 0, 1),
        ("squared_error", 0, 4),
        ("poisson", 0, 1),
        ("poisson", 0, 2),
    ],
)
def test_every_path_finds_the_best_gain(criterion, classes, outputs, path, weighting):
    tree, counters = check_tree(criterion, 260, 1, path, weighting, classes, outputs, max_depth=7)
    assert tree.node_count > 7
    expected = "all_pairs" if path == "all pairs" else "histogram"
    if path == "streamed" and criterion in ("gini", "squared_error"):
        expected = "streamed"
    assert path != "all pairs" or searches_in(counters) <= {"all_pairs", "sorted"}
    assert counters["all_pairs"] == counters["two_row_nodes"] or expected == "all_pairs"
    if weighting == "wild":  # only a sort can add up weights that are so far apart
        assert counters["sorted"]
    else:
        assert counters[expected]


@pytest.mark.parametrize(("criterion", "outputs"), [("gini", 1), ("squared_error", 2)])
def test_small_nodes_without_gaps_take_their_shortcuts(criterion, outputs):
    _, counters = check_tree(criterion, 300, 5, classes=4, outputs=outputs, missing=False)
    assert searches_in(counters) == {"few_rows", "all_pairs", "histogram"}
    assert counters["two_row_nodes"] > 2


@pytest.mark.parametrize("limits", [{}, {"max_depth": 7}])
@pytest.mark.parametrize("noise", [0.3, 30])
def test_branches_of_two_classes_find_the_best_gain(noise, limits):
    _, counters = check_tree("gini", 500, 10, noise=noise, missing=False, **limits)
    assert counters["two_class_nodes"] > 5


@pytest.mark.parametrize("weighting", WEIGHTS)
@pytest.mark.parametrize("min_samples_leaf", [1, 4])
@pytest.mark.parametrize("missing", [False, True])
def test_presorted_branches_find_the_best_gain(missing, min_samples_leaf, weighting):
    tree, counters = check_tree(
        "squared_error", 400, 7, "usual", weighting, missing=missing,
        min_samples_leaf=min_samples_leaf,
    )  # fmt: skip
    assert tree.node_count > 60
    assert counters["presorted_nodes"] > (0 if weighting == "wild" else 30)


@pytest.mark.parametrize("weighting", ["bootstrap", "mild", "skewed"])
@pytest.mark.parametrize("min_samples_leaf", [1, 9])
def test_subtracted_histograms_find_the_best_gain(min_samples_leaf, weighting):
    _, counters = check_tree(
        "squared_error", 3_000, 8, "subtracted", weighting, max_depth=6,
        min_samples_leaf=min_samples_leaf,
    )  # fmt: skip
    assert counters["subtracted"] > 10
    assert counters["rescanned_rows"]


def test_noise_stops_the_subtraction_of_histograms():
    random = np.random.default_rng(0)
    X, noise = random.normal(size=(20_000, 12)), random.normal(size=20_000)
    searched = []
    for y in (noise, X.sum(axis=1) * 10 + noise):
        with counted() as counters:
            fastforest.DecisionTreeRegressor(max_depth=4).fit(X, y)
        searched.append(counters["subtracted"])
    assert 0 < 2 * searched[0] < searched[1]


@pytest.mark.parametrize("max_features", [1.0, 0.8])
@pytest.mark.parametrize("scales", [(1, 1, 1), (1e12, 1e6, 1), (1e100, 1, 1e-100)])
def test_inherited_sums_grow_the_tree_of_fresh_ones(scales, max_features):
    """Each effect dwarfs the next, so a child's targets hardly differ on its parent's scale."""
    random = np.random.default_rng(0)
    X, signal = make_table(random, 6_000)
    X = np.c_[X, random.integers(0, 3, (len(X), 3))]
    y = scales[0] * X[:, 6] + scales[1] * (X[:, 7] > 0) + scales[2] * signal
    model = fastforest.RandomForestRegressor(2, max_features=max_features, random_state=0)
    # Unforced, small nodes that draw some of the features would be summed in floats.
    with counted("usual" if max_features == 1 else "subtracted") as counters:
        inherited = model.fit(X, y).apply(X)
    assert counters["subtracted"] > 5
    assert bool(counters["presorted_nodes"]) == (max_features == 1)
    with counted("no all pairs") as counters:
        assert_array_equal(model.fit(X, y).apply(X), inherited)
    assert counters["subtracted"] == counters["presorted_nodes"] == 0


@pytest.mark.parametrize("weighting", WEIGHTS)
@pytest.mark.parametrize(
    ("criterion", "classes", "outputs", "path"),
    [
        ("gini", 25, 2, "label_sets"),
        ("entropy", 6, 3, "label_sets"),
        ("gini", 3, 3, "many_targets"),
        ("squared_error", 0, 7, "many_targets"),
    ],
)
def test_several_outputs_find_the_best_gain(criterion, classes, outputs, path, weighting):
    limits = {"min_samples_leaf": 2, "max_depth": 7}
    _, counters = check_tree(criterion, 260, 9, "usual", weighting, classes, outputs, **limits)
    assert counters[path]
    assert searches_in(counters) <= {path, "sorted"}


@pytest.mark.parametrize("weighting", WEIGHTS)
@pytest.mark.parametrize("outputs", [1, 2])
def test_absolute_error_finds_the_best_gain(outputs, weighting):
    tree, counters = check_tree("absolute_error", 90, 2, "usual", weighting, 0, outputs)
    assert tree.node_count > 50
    assert counters["medians"] > 10


@pytest.mark.parametrize("noise", [0.3, 30])
@pytest.mark.parametrize(
    ("criterion", "classes", "weighting"),
    [
        ("gini", 2, "bootstrap"),
        ("gini", 4, "mild"),
        ("entropy", 2, "bootstrap"),
        ("squared_error", 0, "bootstrap"),
        ("squared_error", 0, "skewed"),
    ],
)
@pytest.mark.parametrize("path", ["no all pairs", "streamed"])
def test_large_nodes_find_cuts_inside_bins(criterion, classes, weighting, noise, path):
    tree, counters = check_tree(
        criterion, 12_000, 3, path, weighting, classes, 1, noise, max_depth=3
    )
    assert tree.max_depth == 3
    if criterion != "entropy" and weighting != "skewed":
        assert counters["streamed" if path == "streamed" else "histogram"] >= 3
        assert counters["rescanned_rows"]


@pytest.mark.parametrize(
    ("criterion", "path"), [("gini", "streamed"), ("squared_error", "subtracted")]
)
def test_the_top_of_a_large_tree_takes_its_path_unasked(criterion, path):
    _, counters = check_tree(criterion, 220_000, 6, columns=8, max_depth=1)
    assert searches_in(counters) == {path}
    assert counters["rescanned_rows"]


@pytest.mark.parametrize("missing", [False, True])
@pytest.mark.parametrize("criterion", ["gini", "entropy", "squared_error", "poisson"])
def test_sparse_columns_find_the_best_gain(criterion, missing):
    tree, counters = check_tree(
        criterion, 900, 4, classes=3, container=sparse.csr_array, missing=missing, max_depth=6
    )
    assert tree.max_depth == 6
    assert counters["histogram" if missing else "sparse"] > 3


@pytest.mark.parametrize("n_jobs", [1, 2])
@pytest.mark.parametrize("kind", ["RandomForestClassifier", "RandomForestRegressor"])
def test_merged_rows_grow_the_tree_that_they_would_apart(kind, n_jobs):
    """Weights stand for the draws, except that weighted rows are never merged."""
    random = np.random.default_rng(0)
    X = random.integers(0, 3, (20_000, 4))
    y = (X[:, 0] * X[:, 1] + random.integers(0, 3, len(X))) % 4
    model = getattr(fastforest, kind)(4, n_jobs=n_jobs, random_state=0)
    with counted() as counters:
        merged = model.fit(X, y).estimators_[1].tree_
    bags = [np.c_[X, y][np.unique(drawn)] for drawn in model.estimators_samples_]
    assert counters["merged_rows"] == sum(len(bag) - len(np.unique(bag, axis=0)) for bag in bags)
    draws = np.bincount(model.estimators_samples_[1], minlength=len(y))
    with counted() as counters:
        apart = model.set_params(bootstrap=False).fit(X, y, draws).estimators_[1].tree_
    assert counters["merged_rows"] == 0 < counters["histogram"] + counters["subtracted"]
    for name in ("feature", "threshold", "n_node_samples", "missing_go_to_left"):
        assert_array_equal(getattr(merged, name), getattr(apart, name))
    assert_allclose(merged.value, apart.value, atol=1e-12)
    assert_allclose(merged.impurity, apart.impurity, rtol=1e-6)


@given(
    criterion=st.sampled_from([*CLASS_CRITERIA, "squared_error", "poisson", "absolute_error"]),
    rows=st.integers(1, 500),
    seed=st.integers(0, 2**31),
    path=st.sampled_from(list(PATHS)),
    weighting=st.sampled_from(list(WEIGHTS)),
    classes=st.integers(2, 30),
    outputs=st.sampled_from([1, 1, 1, 2, 6]),
    noise=st.sampled_from([0, 1, 30]),
    container=st.sampled_from([np.asarray, np.asarray, np.asfortranarray, sparse.csc_array]),
    missing=st.booleans(),
    min_samples_leaf=st.sampled_from([1, 1, 2, 7, 40]),
    min_weight_fraction_leaf=st.sampled_from([0, 0, 0.03, 0.3]),
    max_depth=st.sampled_from([2, 5, None]),
)
@pytest.mark.filterwarnings("ignore:The number of unique classes")
def test_random_nodes_find_the_best_allowed_gain(criterion, rows, **options):
    check_tree(criterion, rows // 8 + 1 if criterion == "absolute_error" else rows, **options)
