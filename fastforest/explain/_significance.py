"""Tests each column's importance against that of its shuffled copies."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastforest._core.docstrings import documented
from fastforest._core.fitted import FittedForest, as_fitted, as_recipe
from fastforest._core.importance.corrected import shares_with_shadows
from fastforest._core.rules import RULES, check_parameter
from fastforest._core.threads import count_threads
from fastforest._core.training.dataset import Dataset
from fastforest._core.training.parameters import draw_seed
from fastforest._kernels.grow.sampling import tree_seed
from fastforest.explain._importance import ColumnGroups, number_groups
from fastforest.explain._inputs import check_count
from fastforest.explain._out_of_bag import read_fit_weights
from fastforest.explain._results import as_frame, list_lines

SHARED_VARIANCE = 0.25
"""Of the median column's, added to each, so that a column which is seldom used has a scale."""


@dataclass(frozen=True, eq=False, repr=False)
class ImportanceTest:
    """Whether each column, or group of them, is more important than noise would be.

    Attributes
    ----------
    names : list of str
        The groups, then every other column.
    importance : ndarray of shape (n_names,)
        The corrected impurity importance: the share of the drop in impurity, less the shadows'.
    p_values : ndarray of shape (n_names,)
        One-sided, for the hypothesis that the column is unrelated to y.
    adjusted_p_values : ndarray of shape (n_names,)
        By Benjamini and Hochberg's method: of the columns under 0.05, about 5% or fewer are false.
    """

    names: list[str]
    importance: np.ndarray
    p_values: np.ndarray
    adjusted_p_values: np.ndarray

    def __repr__(self) -> str:
        def describe(j: int) -> str:
            raw, adjusted = self.p_values[j], self.adjusted_p_values[j]
            return f"{self.importance[j]:>10.4g}  p = {raw:<8.2g}  adjusted {adjusted:.2g}"

        return list_lines(self.names, self._order, describe)

    @property
    def _order(self) -> np.ndarray:
        return np.lexsort((-self.importance, self.p_values))

    @documented()
    def to_frame(self, backend: str = "pandas") -> Any:
        """Gives the result as a table, with the lowest p-value first.

        Returns
        -------
        frame
            With the columns "feature", "importance", "p_value" and "adjusted_p_value". In pandas,
            "feature" is the index.
        """
        columns = {
            "importance": self.importance,
            "p_value": self.p_values,
            "adjusted_p_value": self.adjusted_p_values,
        }
        return as_frame(self.names, columns, self._order, backend)


@documented()
def importance_test(
    model: Any,
    X: Any,
    y: Any,
    groups: ColumnGroups = None,
    *,
    n_permutations: int = 50,
    sample_weight: Any = None,
    row_groups: Any = None,
    random_state: Any = None,
) -> ImportanceTest:
    """Tests each column's impurity importance against that of shuffled copies.

    Forests with the model's parameters are grown on X beside a copy whose rows are shuffled. The
    copies of a column show what it would gain by chance, with its own number of values, its
    correlations, and the real columns to compete with.

    Parameters
    ----------
    model : forest
        Fitted or not. It is left as it is.
    X : frame, array-like or sparse matrix of shape (n_rows, n_features)
        The rows to test on, usually the training rows.
    groups : dict of lists, list of lists, or None
        Sets of columns, by name or position, that are tested together.
    n_permutations : int
        The number of forests. Each takes about as long as a fit. No adjusted p-value of a lone
        finding is much below 1 / `n_permutations`.
    sample_weight : array-like of shape (n_rows,) or None
        As in `fit`. None takes the weights that a model fitted on X and y was given.
    row_groups : array-like of shape (n_rows,) or None
        As `groups` in `fit`: rows that are not independent, such as one patient's. They are
        shuffled together. None takes the groups that a fitted model was given.
    random_state : int, numpy.random.RandomState, numpy.random.Generator or None
        The source of the shuffles and the forests' draws. None takes the model's.

    Returns
    -------
    ImportanceTest
        An importance and p-values for each column or group.
    """
    recipe = as_recipe(model)
    recipe.require_target("importance_test")
    recipe.require_like_trees("importance_test")
    n_permutations = check_count("n_permutations", n_permutations, 3)
    check_parameter("importance_test", "random_state", random_state, RULES["random_state"])
    fitted = as_fitted(model) if model.__sklearn_is_fitted__() else None
    like = None if fitted is None else fitted.schema
    dataset = replace(recipe, like=like).read(X, y, sample_weight, row_groups)
    if fitted is not None and recipe.is_ensemble:
        dataset = _as_in_fit(fitted, dataset)
    names, members = number_groups(dataset.schema, groups)
    spec, n_trees = recipe.spec(dataset), recipe.n_estimators
    if spec.sampler.groups is None and dataset.groups is not None:
        raise ValueError("row_groups go in or out of bags, but bootstrap=False has none.")
    seed = draw_seed(recipe.random_state if random_state is None else random_state)
    n_threads = count_threads(recipe.n_jobs)
    own, null = np.empty((2, n_permutations, len(names)))
    for run in range(n_permutations):
        seeds = [tree_seed(seed, run * n_trees + tree) for tree in range(n_trees)]
        shares = shares_with_shadows(dataset.encoded, spec._replace(seeds=seeds), n_threads)
        own[run], null[run] = (np.bincount(members, each) for each in shares)
    observed = own.mean(axis=0)
    p_values = permutation_p_values(observed, null)
    return ImportanceTest(names, observed - null.mean(axis=0), p_values, _adjusted(p_values))


def _as_in_fit(fitted: FittedForest, dataset: Dataset) -> Dataset:
    """With the weights and groups of the model's fit, where the caller gave none."""
    forest = fitted.forest.grown_on(dataset.fingerprint)
    if not forest.trees:
        if dataset.groups is None and fitted.forest.bags[-1].sampler.groups is not None:
            raise ValueError(
                "The model was fitted with groups, on other data than X and y. Pass the groups of "
                "these rows as row_groups."
            )
        return dataset
    targets, groups = dataset.encoded.targets, dataset.groups
    return replace(
        dataset,
        sample_weight=read_fit_weights(fitted, forest, targets, dataset.sample_weight),
        groups=forest.bags[-1].sampler.groups if groups is None else groups,
    )


def permutation_p_values(observed: np.ndarray, null: np.ndarray) -> np.ndarray:
    """From each column's statistic, and permutations x columns of it under the null hypothesis.

    A column's own permutations give no p below 1 / their number. That is too coarse to find
    anything among many columns, so one that beats them all is ranked among all columns' as well.
    """
    n_runs, n_above = len(null), (null >= observed).sum(axis=0)
    own = (n_above + 1) / (n_runs + 1)
    deviations, variances = null - null.mean(axis=0), null.var(axis=0, ddof=1)
    if not variances.any():
        return own
    floor = SHARED_VARIANCE * np.median(variances[variances > 0])
    scores = (observed - null.mean(axis=0)) / np.sqrt(variances + floor)
    # Each permutation is standardised by the others, as the observed value is by all of them.
    deviations *= n_runs / (n_runs - 1)
    others = ((n_runs - 1) * variances - deviations**2 * (n_runs - 1) / n_runs) / (n_runs - 2)
    pool = np.sort(deviations / np.sqrt(np.maximum(others, 0) + floor), axis=None)
    pooled = (1 + len(pool) - pool.searchsorted(scores)) / (1 + len(pool))
    return np.where(n_above == 0, np.minimum(pooled, own), own)


def _adjusted(p_values: np.ndarray) -> np.ndarray:
    from scipy.stats import false_discovery_control

    return false_discovery_control(p_values)
