"""Every split of a grown tree has the best gain that sorting and trying each cut can find."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import fastforest
from fastforest._forest.growing import grow_trees

CLASS_CRITERIA = ("gini", "entropy")
PATHS = {"usual": -1, "no all pairs": 0, "all pairs": 400}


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
    **limits,
):
    random = np.random.default_rng(seed)
    X, signal = make_table(random, rows)
    X = X if missing else np.nan_to_num(X)
    y, columns = make_targets(random, signal, criterion, classes, outputs, noise)
    weights = WEIGHTS[weighting] and WEIGHTS[weighting](random, rows)
    task = "Classifier" if criterion in CLASS_CRITERIA else "Regressor"
    forest = getattr(fastforest, f"RandomForest{task}")(
        1, criterion=criterion, max_features=None, bootstrap=weights is None, random_state=seed
    ).set_params(**limits)

    def grow(training, chosen, *rest):
        return grow_trees(training, replace(chosen, all_pairs_limit=PATHS[path]), *rest)

    y = y[:, 0] if outputs == 1 else y
    forest._fit_examples(forest._read_examples(container(X), y, weights, None), grow)
    if weights is None:
        weights = np.bincount(forest.estimators_samples_[0], minlength=rows)
    weights, columns = weights.astype(np.longdouble), columns.astype(np.longdouble)
    oracle = Oracle(
        criterion,
        forest.min_samples_leaf,
        forest.min_weight_fraction_leaf * weights.sum() * (1 - 1e-12),
    )
    tree = forest.estimators_[0].tree_
    passes = forest.decision_path(container(X))[0].T.toarray().astype(bool) & (weights > 0)
    np.testing.assert_array_equal(passes.sum(axis=1), tree.n_node_samples)
    np.testing.assert_allclose((passes @ weights).astype(float), tree.weighted_n_node_samples)
    for node, (inside, depth) in enumerate(zip(passes, tree.compute_node_depths(), strict=True)):
        y, w = columns[inside], weights[inside]
        if (y == y[0]).all() or depth - 1 == forest.max_depth:
            assert tree.children_left[node] == -1
            continue
        best = oracle.best_gain(X[inside], y, w)
        if tree.children_left[node] == -1:
            assert best == -np.inf, f"node {node} could have been split"
            continue
        found = oracle.gain_of(passes[tree.children_left[node]][inside], y, w)
        assert found >= best - 1e-5 * abs(best) - oracle.rounding(y, w), f"node {node}"
    return tree


@pytest.mark.parametrize("weighting", WEIGHTS)
@pytest.mark.parametrize("path", PATHS)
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
    tree = check_tree(criterion, 260, 1, path, weighting, classes, outputs, max_depth=7)
    assert tree.node_count > 7


@pytest.mark.parametrize("weighting", WEIGHTS)
@pytest.mark.parametrize("outputs", [1, 2])
def test_absolute_error_finds_the_best_gain(outputs, weighting):
    assert check_tree("absolute_error", 90, 2, "usual", weighting, 0, outputs).node_count > 50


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
def test_large_nodes_find_cuts_inside_bins(criterion, classes, weighting, noise):
    tree = check_tree(criterion, 24_000, 3, "usual", weighting, classes, 1, noise, max_depth=3)
    assert tree.max_depth == 3


@pytest.mark.parametrize("missing", [False, True])
@pytest.mark.parametrize("criterion", ["gini", "entropy", "squared_error", "poisson"])
def test_sparse_columns_find_the_best_gain(criterion, missing):
    tree = check_tree(
        criterion, 900, 4, classes=3, container=sparse.csr_array, missing=missing, max_depth=6
    )
    assert tree.max_depth == 6


@given(
    criterion=st.sampled_from([*CLASS_CRITERIA, "squared_error", "poisson", "absolute_error"]),
    rows=st.integers(1, 500),
    seed=st.integers(0, 2**31),
    path=st.sampled_from(list(PATHS)),
    weighting=st.sampled_from(list(WEIGHTS)),
    classes=st.integers(2, 30),
    outputs=st.sampled_from([1, 1, 1, 2]),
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
