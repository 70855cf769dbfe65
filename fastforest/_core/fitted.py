"""A fitted forest: all that is needed to predict with a model, or explain, export or save it."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastforest._core.prediction.aggregation import each_leaf, kernel_table, predict
from fastforest._core.prediction.predictor import Predictor
from fastforest._core.prediction.tree_view import TreeView
from fastforest._core.targets import Numbers, Target
from fastforest._core.threads import count_threads, spans
from fastforest._core.training.recipe import Recipe
from fastforest._core.trees.forest import Forest, Method
from fastforest._core.trees.outputs import Outputs, numbers
from fastforest._core.trees.recoding import without_unused_levels
from fastforest._data import Schema, Values, n_rows, sparse, take_rows
from fastforest._kernels.base.table import Table

HELD_VALUES = 1 << 22
PLAIN_DTYPES = frozenset(map(np.dtype, (np.float32, np.float64)))


@dataclass(frozen=True, eq=False)
class FittedForest:
    """It never changes, so a refit on another thread cannot disturb whoever holds one."""

    forest: Forest
    schema: Schema
    target: Target
    predictor: Predictor
    recipe: Recipe

    @property
    def outputs(self) -> Outputs:
        return self.forest.outputs

    @property
    def classes(self) -> list[np.ndarray] | None:
        return self.target.classes

    @property
    def method(self) -> Method:
        return self.recipe.method

    @property
    def n_trees(self) -> int:
        return len(self.forest.trees)

    @property
    def n_jobs(self) -> int | None:
        return self.recipe.n_jobs

    @property
    def n_threads(self) -> int:
        return count_threads(self.recipe.n_jobs)

    def read(self, X: Any) -> Values:
        """New rows in the model's columns and codes."""
        return self.schema.read(X, self.recipe.name)

    def table(self, X: Any) -> Table:
        """The same, for the kernels. A plain array needs no reading, which one row would feel."""
        if (
            type(X) is np.ndarray
            and X.shape[1:] == self.schema.plain_row_shape
            and X.dtype in PLAIN_DTYPES
            and len(X)
        ):
            return Table(X)
        return kernel_table(self.schema.read(X, self.recipe.name))

    def values(self, table: Table) -> np.ndarray:
        """Rows x width: numbers, or the classes' probabilities."""
        self.predictor.check_method(self.method)
        return self.predictor.last_step(predict(self.forest, table, self.method, self.n_jobs))

    def predict(self, X: Any) -> np.ndarray:
        """In blocks, as the values of many classes would far outweigh their labels."""
        rows = self.read(X)
        rows = rows.tocsr() if sparse.issparse(rows) else rows  # type: ignore[union-attr]
        blocks = spans(n_rows(rows), max(1, HELD_VALUES // self.outputs.width))
        tables = (Table(take_rows(rows, slice(*block))) for block in blocks)
        return np.concatenate([self.target.answers(self.values(table)) for table in tables])

    def leaves(self, X: Any) -> np.ndarray:
        """Trees x rows: each leaf's number, counted from the left."""
        return each_leaf(self.forest, self.forest.leaves, self.table(X), self.n_jobs)

    def tree_view(self, index: int) -> TreeView:
        return TreeView(self.forest.subset([index]), self.schema)

    def as_regression(self) -> "FittedForest":
        """The trees' combined values as outputs of numbers, without classes or a last step."""
        trees = (self.forest.combined_tree(index, self.method) for index in range(self.n_trees))
        forest = replace(
            self.forest,
            trees=tuple(tree._replace(labels=None, values=tree.leaf_values()) for tree in trees),
            outputs=numbers(self.outputs.width),
        )
        recipe = replace(self.recipe, criterion="squared_error", method="mean")
        target = Numbers(n_outputs=self.outputs.width)
        return FittedForest(forest, self.schema, target, Predictor(), recipe)

    def without_unused_levels(self) -> "FittedForest":
        forest, schema = without_unused_levels(self.forest, self.schema)
        return self if schema is self.schema else replace(self, forest=forest, schema=schema)


def as_fitted(model: Any) -> FittedForest:
    """An estimator's fitted forest, with its parameters as they are now."""
    return model if isinstance(model, FittedForest) else _checked(model).__fastforest_fitted__()


def as_predictive(model: Any, user: str) -> FittedForest:
    """The same, for a `user` that needs the leaves to hold predictions."""
    fitted = as_fitted(model)
    if not fitted.predictor.has_values:
        raise ValueError(f"{user} needs predictions, and {fitted.recipe.name} makes none.")
    return fitted


def as_recipe(model: Any) -> Recipe:
    """The recipe of an estimator, fitted or not, once its parameters are checked."""
    return _checked(model).__fastforest_recipe__()


def _checked(model: Any) -> Any:
    if not hasattr(type(model), "__fastforest_fitted__"):
        kind = type(model)
        hint = " Pass its last step, with transformed data." if hasattr(model, "steps") else ""
        raise TypeError(
            f"Expected a fastforest estimator, got {kind.__module__}.{kind.__name__}.{hint}"
        )
    return model
