"""One finished tree."""

from typing import NamedTuple

import numpy as np

from fastforest._kernels.trees.compact import column_bits_for, compact, expand


class Tree(NamedTuple):
    """Read-only arrays. Splits and leaves are each numbered from left to right."""

    root: int
    splits: np.ndarray
    """One `formats.COMPACT_NODE` a split, or one `formats.NODE` if `column_bits` is 0."""
    exact: np.ndarray | None
    """One `formats.EXACT_THRESHOLD` for each node with the exact flag, sorted by node."""
    orders: np.ndarray | None
    """One `formats.ORDER` for each order of levels that a split uses, by column."""
    levels: np.ndarray | None
    """The int32 codes that those orders list, end to end."""
    labels: np.ndarray | None
    """For one output of classes: each leaf's only class, or the complement of a row of `values`."""
    values: np.ndarray
    """Rows x width. Without labels, one row a leaf; under absolute error, then one a split."""
    weights: np.ndarray
    """Of each leaf, in any numeric type."""
    counts: np.ndarray
    """Distinct rows in each leaf, in any integer type."""
    impurities: np.ndarray | None
    """Regression: float32 multiples of `impurity_unit`, one a row of `values`; None if all zero."""
    impurity_unit: float = 1.0
    column_bits: int = 0
    """What a compact node gives to its column."""
    steps: np.ndarray | None = None
    """Survival: the bytes of the leaves' hazards, until the leaf estimator takes them."""

    @property
    def nodes(self) -> np.ndarray:
        """One `formats.NODE` a split. It may be made anew at each call, so keep it."""
        return expand(self.splits, self.column_bits) if self.column_bits else self.splits

    def with_nodes(self, root: int, nodes: np.ndarray) -> "Tree":
        return self._replace(root=root, splits=nodes, column_bits=0)

    def expanded(self) -> "Tree":
        """With full nodes and int32 labels, for the kernels that explain a tree."""
        labels = None if self.labels is None else np.asarray(self.labels, np.int32)
        return self._replace(splits=self.nodes, labels=labels, column_bits=0)

    def compacted(self, n_columns: int) -> "Tree":
        """With compact nodes if they can hold it, and labels of the smallest type."""
        bits = column_bits_for(len(self.splits), n_columns)
        if self.column_bits or not bits:
            return self
        labels, splits = self.labels, compact(self.splits, self.root, bits)
        if labels is not None:
            labels = labels.astype(np.min_scalar_type(-max(self.values.shape)))
            labels.flags.writeable = False
        return self._replace(splits=splits, labels=labels, column_bits=bits)

    def leaf_values(self) -> np.ndarray:
        """Leaves x width."""
        if self.labels is None:
            return self.values[: len(self.counts)]
        values = np.zeros((len(self.labels), self.values.shape[1]))
        pure = self.labels >= 0
        values[pure, self.labels[pure]] = 1
        values[~pure] = self.values[~self.labels[~pure]]
        return values

    def with_impurities(self, impurities: np.ndarray | None) -> "Tree":
        """Keeps them in float32, as shares of the largest, which halves their part of a model."""
        unit = 0.0 if impurities is None else float(impurities.max())
        if impurities is None or unit == 0:
            return self._replace(impurities=None, impurity_unit=1.0)
        return self._replace(impurities=(impurities / unit).astype(np.float32), impurity_unit=unit)


def narrowed(sizes: np.ndarray) -> np.ndarray:
    """In the smallest type that loses nothing. Most leaves hold a few rows, each drawn whole."""
    if sizes.dtype.itemsize == 1:
        return sizes
    largest = sizes.max()
    if largest < 2**32:
        whole = sizes.astype(np.min_scalar_type(int(largest)), copy=False)
        if sizes.dtype.kind in "iu" or (whole == sizes).all():
            whole.flags.writeable = False
            return whole
    return sizes
