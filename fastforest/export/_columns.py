"""A table as the one numeric matrix that other libraries take."""

from collections import Counter
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fastforest._core.docstrings import documented
from fastforest._core.fitted import as_fitted
from fastforest._core.trees.forest import Forest
from fastforest._core.trees.orders import listed_codes, split_orders
from fastforest._core.trees.statistics import split_features
from fastforest._core.trees.tree import Tree
from fastforest._data import Columns, Schema


@documented()
def encode(model: Any, X: Any, dtype: Any = np.float64) -> np.ndarray:
    """Turns a table into the matrix that the ONNX and treelite exports take.

    Numbers are themselves, also as levels of an unordered category. Other levels are their
    positions, and an unseen one is negative, or NaN in an ordered category. Dates and durations
    are microseconds.

    Parameters
    ----------
    dtype : numpy.float32 or numpy.float64
        The type of the result. For ONNX, that of the graph's input.

    Returns
    -------
    ndarray of shape (n_rows, n_features)
        The training columns in their order, with NaN for missing values.
    """
    schema = as_fitted(model).schema
    matrix = _read_matrix(schema, X)
    for column in np.flatnonzero(schema.n_codes).tolist():
        numbers = level_numbers(schema, column)
        unseen = np.setdiff1d(-np.arange(1.0, len(numbers) + 2), numbers)[-1]
        by_code = np.concatenate([[unseen, np.nan], numbers])
        matrix[:, column] = by_code[matrix[:, column].astype(np.intp)]
    with np.errstate(over="ignore"):
        return matrix.astype(dtype, copy=False)


def _read_matrix(schema: Schema, X: Any) -> np.ndarray:
    """A new float64 array, with codes in the category columns."""
    values: Any = schema.read(X, "the exported model")
    if isinstance(values, Columns):
        return np.stack(values.arrays, axis=1, dtype=np.float64)
    return np.array(values.toarray() if sparse.issparse(values) else values, np.float64, order="C")


def level_numbers(schema: Schema, column: int) -> np.ndarray:
    """The float64 that stands for each level of an unordered category."""
    levels = schema.levels[column]
    assert levels is not None
    if schema.features[column].content != "number":
        return np.arange(len(levels), dtype=np.float64)
    numbers = levels.astype(np.float64)
    if numbers.tolist() != levels.tolist():
        raise ValueError(
            f"Column {schema.labels[column]!r} has levels too long for float64, so the export "
            "cannot represent them. Convert the column to text and refit, or use to_sklearn."
        )
    return numbers


class LaterOrder(NamedTuple):
    """An order of a category's levels that a tree drew at one of its nodes."""

    tree: int
    number: int
    """Among the tree's orders of that column, from 1 for its first."""
    codes: np.ndarray
    stand_in: int


class TreeColumns:
    """The columns on which every split is a threshold: a category is one for each of its orders.

    Such a column holds the level's place in that order. Ordered columns come first, and then each
    category's: one for each tree's first order, and then those of the later orders.
    """

    def __init__(self, schema: Schema, forest: Forest) -> None:
        self.schema, self.n_trees = schema, len(forest.trees)
        self.ordered = np.flatnonzero(schema.n_codes == 0)
        self.places = {
            column: np.zeros((schema.n_codes[column], self.n_trees), np.float32)
            for column in np.flatnonzero(schema.n_codes).tolist()
        }
        """For each category, codes x trees in the first orders, with NaN for no place."""
        self.later: dict[int, list[LaterOrder]] = {column: [] for column in self.places}
        self.offsets = [self._add_orders(tree, index) for index, tree in enumerate(forest.trees)]
        """For each tree, where each of its orders is among its category's columns."""
        self.starts = np.cumsum(schema.n_codes == 0) - 1
        self.count = len(self.ordered)
        for column, later in self.later.items():
            self.starts[column] = self.count
            self.count += self.n_trees + len(later)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A pipeline that 0.1.0 pickled has no later orders."""
        vars(self).update({"later": {column: [] for column in state["places"]}} | state)

    def _add_orders(self, tree: Tree, index: int) -> np.ndarray:
        offsets, numbers = [], Counter[int]()
        orders = [] if tree.orders is None else tree.orders.tolist()
        for (column, size, stand_in), codes in zip(orders, listed_codes(tree), strict=True):
            numbers[column] += 1
            if numbers[column] == 1:
                self.places[column][:, index] = stand_in if stand_in >= 0 else np.nan
                self.places[column][codes, index] = np.arange(size)
                offsets.append(index)
            else:
                offsets.append(self.n_trees + len(self.later[column]))
                self.later[column].append(LaterOrder(index, numbers[column], codes, stand_in))
        return np.array([*offsets, 0])  # the last is for NO_ORDER

    def __repr__(self) -> str:
        return f"<{self.schema.n_columns} columns to {self.count}>"

    def __call__(self, X: Any) -> np.ndarray:
        matrix = _read_matrix(self.schema, X)
        result = np.empty((len(matrix), self.count), np.float32, order="F")
        result[:, : len(self.ordered)] = matrix[:, self.ordered]
        for column, places in self.places.items():
            codes, start = matrix[:, column].astype(np.intp), self.starts[column]
            result[:, start : start + self.n_trees] = places[codes]
            for at, order in enumerate(self.later[column], start + self.n_trees):
                by_code = np.full(len(places), order.stand_in, np.float32)
                by_code[order.codes] = np.arange(len(order.codes))
                result[:, at] = by_code[codes]
        return result

    def positions(self, tree: Tree, index: int) -> np.ndarray:
        """The column that each split of the tree with this index reads."""
        if not self.places:
            return split_features(tree)
        return self.starts[split_features(tree)] + self.offsets[index][split_orders(tree)]

    def names(self, *_: object) -> list[str]:
        labels = self.schema.labels
        names = [labels[column] for column in self.ordered]
        for column, later in self.later.items():
            names += [f"{labels[column]} (tree {index})" for index in range(self.n_trees)]
            names += [f"{labels[column]} (tree {each.tree}, order {each.number})" for each in later]
        return names
