"""A table as the one numeric matrix that other libraries take."""

from typing import Any

import numpy as np
from scipy import sparse

from fastforest._data import Columns, Schema
from fastforest._forest.forest import Forest
from fastforest.export._source import Source


def encode(model: Any, X: Any, dtype: Any = np.float64) -> np.ndarray:
    """X as the matrix that the ONNX and treelite exports take, with NaN for missing values.

    Numbers are themselves, also as levels of an unordered category. Other levels are their
    positions, and an unseen one is negative. Dates and durations are microseconds.
    """
    schema = Source(model).schema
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


def first_codes(forest: Forest) -> np.ndarray:
    """Where each column's part of a tree's `orders` starts."""
    return np.cumsum(forest.n_codes) - forest.n_codes


class TreeColumns:
    """The columns on which every split is a threshold: each category is one column a tree.

    That column holds the level's place in the tree's order. Ordered columns come first.
    """

    def __init__(self, schema: Schema, forest: Forest) -> None:
        self.schema, self.n_trees = schema, len(forest.trees)
        self.ordered = np.flatnonzero(schema.n_codes == 0)
        self.places: dict[int, np.ndarray] = {}
        """For each category column, codes x trees, with NaN where a code has no place."""
        self.starts = np.cumsum(schema.n_codes == 0) - 1
        self.count = len(self.ordered)
        firsts = first_codes(forest)
        for column in np.flatnonzero(schema.n_codes).tolist():
            codes = slice(firsts[column], firsts[column] + schema.n_codes[column])
            orders = [tree.orders[codes] for tree in forest.trees if tree.orders is not None]
            places = self.places[column] = np.stack(orders, axis=1, dtype=np.float32)
            places[places < 0] = np.nan
            self.starts[column] = self.count
            self.count += self.n_trees

    def __repr__(self) -> str:
        return f"<{self.schema.n_columns} columns to {self.count}>"

    def __call__(self, X: Any) -> np.ndarray:
        matrix = _read_matrix(self.schema, X)
        parts = [places[matrix[:, j].astype(np.intp)] for j, places in self.places.items()]
        return np.concatenate([matrix[:, self.ordered], *parts], axis=1, dtype=np.float32)

    def positions(self, features: np.ndarray, index: int) -> np.ndarray:
        """Where the tree with this index finds each of these features."""
        if not self.places:
            return features
        return self.starts[features] + index * (self.schema.n_codes[features] > 0)

    def names(self, *_: object) -> list[str]:
        labels = self.schema.labels
        return [labels[column] for column in self.ordered] + [
            f"{labels[column]} (tree {index})"
            for column in self.places
            for index in range(self.n_trees)
        ]
