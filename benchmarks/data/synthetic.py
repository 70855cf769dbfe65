"""Seeded synthetic problems. `rows` counts the training rows; a quarter as many are for testing."""

from dataclasses import replace
from typing import Any

import numpy as np

from benchmarks.data.problem import CLASSIFICATION, REGRESSION, Problem, as_float32, split_problem


def _with_test_rows(rows: int) -> int:
    return rows + rows // 4


def blobs(
    rows: int, test_rows: int | None = None, dtype: Any = np.float32, **changes: Any
) -> Problem:
    """Noisy clusters in 28 columns. `changes` go to `make_classification`."""
    from sklearn.datasets import make_classification

    settings = {
        "n_features": 28,
        "n_informative": 14,
        "n_redundant": 6,
        "n_clusters_per_class": 8,
        "flip_y": 0.05,
    }
    total = rows + test_rows if test_rows else _with_test_rows(rows)
    X, y = make_classification(total, random_state=0, **settings | changes)
    return split_problem(X.astype(dtype), y, CLASSIFICATION, rows)


def friedman(rows: int) -> Problem:
    """A smooth function of 5 of 20 uniform columns, plus noise."""
    from sklearn.datasets import make_friedman1

    X, y = make_friedman1(_with_test_rows(rows), 20, noise=1, random_state=0)
    return split_problem(as_float32(X), y, REGRESSION, rows)


def mostly_binary(rows: int) -> Problem:
    """95 indicator columns, most of them rarely set, and 5 continuous ones."""

    def binarise(X: np.ndarray) -> np.ndarray:
        return as_float32(np.hstack([X[:, :95] > 1, X[:, 95:]]))

    return blobs(rows, n_features=100).with_features(binarise)


def heavy_ties(rows: int) -> Problem:
    """Five distinct values a column."""
    return friedman(rows).with_features(lambda X: np.floor(X * 5))


def with_gaps(problem: Problem, share: float) -> Problem:
    generator = np.random.default_rng(0)
    return problem.with_features(lambda X: np.where(generator.random(X.shape) < share, np.nan, X))


def as_frames(problem: Problem) -> Problem:
    import pandas as pd

    return problem.with_features(lambda X: pd.DataFrame(X).add_prefix("column_"))


def with_weights(problem: Problem) -> Problem:
    weights = np.random.default_rng(0).lognormal(sigma=0.5, size=len(problem.y_train))
    return replace(problem, sample_weight=weights)


def counts(rows: int) -> Problem:
    """A Poisson-distributed target."""
    problem = friedman(rows)
    generator = np.random.default_rng(0)
    y_train, y_test = (
        generator.poisson(np.exp(y / 10)).astype(float) for y in (problem.y_train, problem.y_test)
    )
    return replace(problem, y_train=y_train, y_test=y_test)


def several_targets(rows: int, targets: int = 4) -> Problem:
    from sklearn.datasets import make_regression

    X, y = make_regression(
        _with_test_rows(rows), 20, n_informative=5, n_targets=targets, noise=10, random_state=0
    )
    return split_problem(as_float32(X), y, REGRESSION, rows)


def label_sets(rows: int, outputs: int, classes: int) -> Problem:
    """Each of several targets, cut into classes of one size."""
    problem = several_targets(rows, outputs)
    ranks = np.r_[problem.y_train, problem.y_test].argsort(axis=0).argsort(axis=0)
    labels = ranks * classes // len(ranks)
    return replace(problem, task=CLASSIFICATION, y_train=labels[:rows], y_test=labels[rows:])


def sparse_rows(rows: int, columns: int, density: float) -> Problem:
    """CSR features, and two classes from a linear rule on a tenth of the columns."""
    from scipy import sparse

    generator = np.random.default_rng(0)
    shape = _with_test_rows(rows), columns
    X = sparse.random_array(
        shape, density=density, format="csr", dtype=np.float32, random_state=generator
    )
    signal = X @ (generator.normal(size=columns) * (generator.random(columns) < 0.1))
    return split_problem(X, signal > np.median(signal), CLASSIFICATION, rows)
