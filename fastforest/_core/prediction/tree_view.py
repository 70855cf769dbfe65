"""`tree_`: one tree as the arrays that scikit-learn's trees show."""

from functools import cached_property
from typing import Any

import numpy as np

from fastforest._core.prediction.aggregation import each_leaf, kernel_table
from fastforest._core.prediction.paths import decision_paths
from fastforest._core.threads import spans
from fastforest._core.trees.forest import Forest
from fastforest._core.trees.outputs import Outputs
from fastforest._core.trees.statistics import (
    NONE,
    branch_values,
    describe,
    feature_gains,
    feature_shares,
    missing_goes_left,
    split_features,
    split_thresholds,
)
from fastforest._data import Schema, sparse

LEAF, UNDEFINED = -1, -2
BLOCK_CELLS = 1 << 16


def padded(values: np.ndarray, outputs: Outputs) -> np.ndarray:
    """Rows x width as rows x outputs x the most classes that an output has."""
    shape = len(values), len(outputs.sizes), max(outputs.sizes)
    if len(set(outputs.sizes)) == 1:
        return values.reshape(shape)
    result = np.zeros(shape)
    for output, part in enumerate(outputs.split(values)):
        result[:, output, : part.shape[1]] = part
    return result


class TreeView:
    """A read-only copy in preorder. On a category, `threshold` cuts an order of its levels."""

    def __init__(self, forest: Forest, schema: Schema) -> None:
        self._forest, self._schema = forest, schema
        self._tree, self._outputs = forest.trees[0], forest.outputs
        table = describe(self._tree, self._outputs, NONE)
        self._sources, is_split, at_splits = table.sources, table.sources >= 0, self.at_splits
        self.node_count = self.capacity = len(is_split)
        self.n_leaves, self.max_depth = len(self._tree.counts), table.depth
        self.n_features, self.n_outputs = len(forest.n_codes), len(self._outputs.sizes)
        self.n_classes = np.array(self._outputs.sizes, np.intp)
        self.max_n_classes = max(self._outputs.sizes)
        self.children_left = np.where(is_split, np.arange(1, len(is_split) + 1), LEAF)
        self.children_right = table.rights.astype(np.intp)
        self.feature = at_splits(split_features(self._tree), UNDEFINED)
        self.threshold = at_splits(split_thresholds(self._tree), UNDEFINED)
        self.missing_go_to_left = at_splits(missing_goes_left(self._tree).astype(np.uint8), 0)
        self.impurity = table.impurities
        self.n_node_samples = table.counts.astype(np.intp)
        self.weighted_n_node_samples = table.weights
        for array in vars(self).values():
            if isinstance(array, np.ndarray):
                array.flags.writeable = False

    @cached_property
    def value(self) -> np.ndarray:
        """Nodes x outputs x classes. With many classes it is far larger than the tree."""
        values = describe(self._tree, self._outputs).values
        if self._outputs.of_classes:  # shares summed upward miss count / weight by a rounding
            for span in spans(len(values), max(1, BLOCK_CELLS // values.shape[1])):
                rows = slice(*span)
                weights = self.weighted_n_node_samples[rows, None]
                counts, is_split = values[rows] * weights, self._sources[rows, None] >= 0
                whole = np.isclose(counts, counts.round(), 1e-13, 0) & is_split
                np.divide(counts.round(), weights, values[rows], where=whole)
        values = padded(values, self._outputs)
        values.flags.writeable = False
        return values

    def value_at(self, node: int) -> np.ndarray:
        """One node's values, of all outputs end to end, without those of the other nodes."""
        first = last = node
        while self._sources[first] >= 0:
            first += 1
        while self._sources[last] >= 0:
            last = self.children_right[last]
        leaves = slice(~self._sources[first], ~self._sources[last] + 1)
        return branch_values(self._tree, self._outputs, self._sources[node], leaves)

    def at_splits(self, values: np.ndarray, at_leaves: int) -> np.ndarray:
        """A value for each of the tree's splits, spread over the nodes here."""
        is_split = self._sources >= 0
        spread = np.full(len(is_split), at_leaves, values.dtype)
        spread[is_split] = values[self._sources[is_split]]
        return spread

    def apply(self, X: Any) -> np.ndarray:
        table = kernel_table(self._schema.read(X, "tree_"))
        return each_leaf(self._forest, self._forest.node_ids, table, 1, dtype=np.intp)[0]

    def decision_path(self, X: Any) -> "sparse.csr_matrix":
        return decision_paths(self._forest, self.apply(X)[:, None])[0]

    def predict(self, X: Any) -> np.ndarray:
        values = self.value[self.apply(X)]
        return values[:, 0] if self.n_outputs == 1 else values

    def compute_feature_importances(self, normalize: bool = True) -> np.ndarray:
        gains = feature_shares if normalize else feature_gains
        return gains(self._tree, self._outputs, self.n_features)

    def compute_node_depths(self) -> np.ndarray:
        """The root's is 1."""
        depths, level = np.zeros(self.node_count, np.int64), np.zeros(1, np.intp)
        for depth in range(1, self.max_depth + 2):
            depths[level] = depth
            level = np.concatenate([self.children_left[level], self.children_right[level]])
            level = level[level != LEAF]
        return depths
