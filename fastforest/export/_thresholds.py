"""Thresholds for consumers that compare plain doubles, and the columns that need more than that."""

import numpy as np

from fastforest._forest.statistics import split_features, split_thresholds
from fastforest._forest.tree import Tree
from fastforest.export._source import Source

FINE_SHARE = 0.1
"""Of a column's splits. In ordinary float64 data, about one in a thousand is exact by chance."""
LARGE_FINE_SHARE = 0.01
"""The same for thresholds past `WHOLE_FLOAT32`, where the likely cause is a timestamp."""
WHOLE_FLOAT32 = 2.0**24
"""Above it, float32 skips whole numbers."""
PAST_FLOAT32 = 2.0**128
"""Where rounding to float32 takes infinity to be."""


def double_thresholds(tree: Tree) -> np.ndarray:
    """For each split, the largest float64 that goes left."""
    thresholds = tree.nodes["threshold"].copy()
    with np.errstate(over="ignore"):
        above = np.nextafter(thresholds, np.float32(np.inf)).astype(np.float64)
    below = np.maximum(thresholds.astype(np.float64), -PAST_FLOAT32)
    limits = (below + np.minimum(above, PAST_FLOAT32)) / 2
    # A value midway between two float32 rounds to the even one.
    rounds_up = (thresholds.view(np.uint32) & 1).astype(bool)
    limits = np.where(rounds_up, np.nextafter(limits, -np.inf), limits)
    if tree.exact is not None:
        limits[tree.exact["node"]] = split_thresholds(tree)[tree.exact["node"]]
    return limits


def _exact_splits(source: Source) -> tuple[np.ndarray, np.ndarray] | None:
    """The forest's exact thresholds, and the column of each."""
    parts = [
        (tree.exact, split_features(tree)[tree.exact["node"]])
        for tree in source.forest.trees
        if tree.exact is not None
    ]
    if not parts:
        return None
    exact, columns = zip(*parts, strict=True)
    return np.concatenate(exact), np.concatenate(columns)


def refuse_beyond_float64(source: Source, target: str) -> None:
    if (found := _exact_splits(source)) is None:
        return
    exact, columns = found
    if len(columns := columns[exact["residual"] < np.inf]):
        raise ValueError(
            f"Column {source.schema.labels[columns[0]]!r} is split between values that float64 "
            f"cannot tell apart, which {target} cannot represent. Subtract an offset from the "
            "column and refit."
        )


def column_beyond_float32(source: Source) -> str | None:
    """The name of a column whose splits float32 blurs as a rule, and not just by chance."""
    if (found := _exact_splits(source)) is None:
        return None
    exact, columns = found
    size, limits = np.abs(exact["value"]), np.finfo(np.float32)
    n_columns = source.schema.n_columns
    features = np.concatenate([split_features(tree) for tree in source.forest.trees])
    n_splits = np.bincount(features, minlength=n_columns)
    shares = np.where(size > WHOLE_FLOAT32, LARGE_FINE_SHARE, FINE_SHARE)
    is_fine = np.bincount(columns, 1 / shares, n_columns) > n_splits
    is_fine[columns[(size > limits.max) | (exact["residual"] < np.inf)]] = True
    return source.schema.labels[is_fine.argmax()] if is_fine.any() else None
