"""Permutation importance, from the rows that each tree left out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from fastforest._core.docstrings import TRAINING_DATA, documented
from fastforest._core.fitted import as_fitted
from fastforest._core.importance.error_rises import error_rises
from fastforest._core.importance.permutation import Permuter
from fastforest._core.rules import RULES, check_parameter
from fastforest._core.sampling.in_bag import InBag
from fastforest._core.targets import Target
from fastforest._core.training.parameters import Scoring
from fastforest._data import Schema
from fastforest.explain._inputs import find_column
from fastforest.explain._out_of_bag import read_fit_weights, read_training
from fastforest.explain._results import as_frame, list_lines
from fastforest.explain._score_drops import score_drops

ColumnGroups: TypeAlias = Mapping[Any, Sequence[Any]] | Sequence[Sequence[Any]] | None


@dataclass(frozen=True, eq=False, repr=False)
class Importances:
    """How much worse the out-of-bag results get when a column, or a group of them, is permuted.

    Attributes
    ----------
    names : list of str
        The groups, then every other column.
    mean : ndarray of shape (n_names,)
        The rise in the trees' error or, with `scoring`, the drop in the forest's score.
    stderr : ndarray of shape (n_names,)
        The standard error of `mean`: how far it could move with another sample of rows.
    per_tree : ndarray of shape (n_trees, n_names) or None
        Each tree's estimate, of which `mean` is the mean. None for a drop in a score.
    """

    names: list[str]
    mean: np.ndarray
    stderr: np.ndarray
    per_tree: np.ndarray | None

    def __repr__(self) -> str:
        return list_lines(
            self.names, self._order, lambda j: f"{self.mean[j]:>10.4g} +/- {self.stderr[j]:.2g}"
        )

    @property
    def _order(self) -> np.ndarray:
        return np.argsort(-self.mean, kind="stable")

    @documented()
    def to_frame(self, backend: str = "pandas") -> Any:
        """Gives the result as a table, with the most important first.

        Returns
        -------
        frame
            With the columns "feature", "mean" and "stderr". In pandas, "feature" is the index.
        """
        columns = {"mean": self.mean, "stderr": self.stderr}
        return as_frame(self.names, columns, self._order, backend)


@documented(TRAINING_DATA)
def oob_importance(
    model: Any,
    X: Any,
    y: Any,
    groups: ColumnGroups = None,
    *,
    scoring: Scoring | None = None,
    sample_weight: Any = None,
) -> Importances:
    """Measures Breiman's permutation importance on the rows that each tree left out.

    Parameters
    ----------
    groups : dict of lists, list of lists, or None
        Sets of columns, by name or position, that are permuted together.
    scoring : str, callable or None
        As the `oob_score` parameter: importance is then the drop in that score of the forest's
        out-of-bag predictions, or the rise if the function is a loss. With None it is the rise in
        the trees' squared error, or in half their Brier score, with classes weighted as they were
        in training; for a survival forest, the drop in concordance.
        A boosted forest gives the rise in its own squared error or Brier score.

    Returns
    -------
    Importances
        A mean and a standard error for each column or group.
    """
    if scoring is not None:
        check_parameter("oob_importance", "scoring", scoring, RULES["oob_score"])
    fitted = as_fitted(model)
    forest, values, targets = read_training(fitted, X, y)
    weights = read_fit_weights(fitted, forest, targets, sample_weight)
    names, members = number_groups(fitted.schema, groups)
    in_bag = InBag(forest.bags, fitted.n_threads)
    permuter = Permuter(forest, values, in_bag, fitted.method, fitted.n_jobs, members)
    if scoring is None and fitted.recipe.has_stages:  # no tree has an error of its own
        scoring = _squared_error(fitted.target)
    if scoring is not None or not fitted.target.has_squared_error:
        drops, stderr = score_drops(fitted, permuter, values, targets, weights, scoring or True)
        return Importances(names, drops, stderr, None)
    per_tree, stderr = error_rises(permuter, targets, weights)
    return Importances(names, per_tree.mean(axis=0), stderr, per_tree)


def _squared_error(target: Target) -> Scoring:
    """Several outputs of classes have no Brier score in scikit-learn, and take accuracy."""
    if target.classes is None:
        return "neg_mean_squared_error"
    return "neg_brier_score" if target.n_outputs == 1 else True


def number_groups(schema: Schema, groups: Any) -> tuple[list[str], np.ndarray]:
    """The groups' names, and each column's group."""
    if groups is None:
        groups = {}
    is_named = isinstance(groups, Mapping)
    names: list[str] = []
    members = np.full(schema.n_columns, -1, np.int32)
    for name, keys in groups.items() if is_named else enumerate(groups):
        is_list = np.iterable(keys) and not isinstance(keys, str)
        if not is_list and not is_named:
            raise ValueError(f"groups takes lists of columns to permute together, not {keys!r}.")
        columns = [find_column(schema, key) for key in (keys if is_list else [keys])]
        if not columns:
            raise ValueError(f"Group {name!r} has no columns.")
        if shared := [column for column in columns if members[column] >= 0]:
            raise ValueError(
                f"Column {schema.labels[shared[0]]!r} is in two groups. Make a call for each."
            )
        members[columns] = len(names)
        names.append(str(name) if is_named else " + ".join(schema.labels[j] for j in columns))
    alone = np.flatnonzero(members < 0)
    members[alone] = len(names) + np.arange(len(alone))
    return names + [schema.labels[j] for j in alone], members
