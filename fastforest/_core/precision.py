"""The columns whose splits need more precision than a consumer may have."""

import numpy as np

from fastforest._core.fitted import FittedForest
from fastforest._core.trees.statistics import split_features, split_thresholds

MOST_ROWS_MOVED = 1e-4
"""The share that rounding may move across a tree's splits. With 20,000 rows of one
normal column, a mean of 5 deviations stays below it and one of 37 does not."""
MOST_LARGE_EXACT = 0.01
"""The share of a column's splits that may be exact past `WHOLE_FLOAT32`, as timestamps are."""
WHOLE_FLOAT32 = 2.0**24
"""Above it, float32 skips whole numbers."""


def _exact_splits(fitted: FittedForest) -> tuple[np.ndarray, np.ndarray] | None:
    """The forest's exact thresholds, and the column of each."""
    parts = [
        (tree.exact, split_features(tree)[tree.exact["node"]])
        for tree in fitted.forest.trees
        if tree.exact is not None
    ]
    if not parts:
        return None
    exact, columns = zip(*parts, strict=True)
    return np.concatenate(exact), np.concatenate(columns)


def refuse_beyond_float64(fitted: FittedForest, target: str) -> None:
    if (found := _exact_splits(fitted)) is None:
        return
    exact, columns = found
    if len(columns := columns[exact["residual"] < np.inf]):
        raise ValueError(
            f"Column {fitted.schema.labels[columns[0]]!r} is split between values that float64 "
            f"cannot tell apart, which {target} cannot represent. Subtract an offset from the "
            "column and refit."
        )


def column_beyond_float32(fitted: FittedForest) -> str | None:
    """The name of a column whose splits float32 blurs as a rule, and not just by chance."""
    if (found := _exact_splits(fitted)) is None:
        return None
    exact, columns = found
    trees = fitted.forest.trees
    features = np.concatenate([split_features(tree) for tree in trees])
    order = np.argsort(features.astype(np.min_scalar_type(fitted.schema.n_columns)), kind="stable")
    features, thresholds = features[order], np.concatenate(list(map(split_thresholds, trees)))
    for column in np.unique(columns).tolist():
        cuts = thresholds[order[slice(*features.searchsorted([column, column + 1]))]]
        own = exact[columns == column]
        size = np.abs(own["value"])
        if (
            (own["residual"] < np.inf).any()
            or size.max() > np.finfo(np.float32).max
            or np.count_nonzero(size > WHOLE_FLOAT32) > MOST_LARGE_EXACT * len(cuts)
            or _rows_moved(own["value"], cuts) > MOST_ROWS_MOVED * len(trees)
        ):
            return fitted.schema.labels[column]
    return None


def _rows_moved(exact: np.ndarray, cuts: np.ndarray) -> float:
    """About what share of the rows rounding takes across these thresholds, summed over them.

    A model keeps no rows, so they are taken to lie as all the cuts of their column do.
    """
    cuts = np.unique(cuts[np.isfinite(cuts)])
    at, reach = cuts.searchsorted(exact), len(cuts) // 8 + 1
    low, high = np.maximum(at - reach, 0), np.minimum(at + reach, len(cuts) - 1)
    moved = np.spacing(np.abs(exact).astype(np.float32)).astype(np.float64) / 4  # on average
    with np.errstate(divide="ignore", over="ignore"):
        return float((moved * (high - low + 1) / len(cuts) / (cuts[high] - cuts[low])).sum())
