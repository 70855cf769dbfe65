"""What the rows that each tree left out can tell: which columns matter, and how many trees do."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastforest._data import Schema, Values, n_rows
from fastforest._estimators.out_of_bag import Scoring, own_trees, score_values
from fastforest._estimators.parameters import RULES, check_parameter
from fastforest._forest.aggregation import Method, as_table, each_leaf, median, spread
from fastforest._forest.coding import fingerprint
from fastforest._forest.forest import Forest
from fastforest._forest.masks import InBag
from fastforest._forest.permutation import permutation_scores, voiced_tree, weighted_rows
from fastforest._forest.threads import count_threads, spans
from fastforest.explain._inputs import find_column, read_rows

ROUTED_LEAVES = 1 << 25
"""Rows times trees that are routed at once: 128 MB of leaf numbers."""
SHOWN_NAMES = 20


@dataclass(frozen=True, eq=False, repr=False)
class Importances:
    """The rise in a tree's out-of-bag error when a column, or a group of them, is permuted."""

    names: list[str]
    mean: np.ndarray
    """Over the trees."""
    stderr: np.ndarray
    """The standard error of `mean`: how far it could move with more trees, not with more data."""
    per_tree: np.ndarray
    """Trees x names."""

    def __repr__(self) -> str:
        order = np.argsort(-self.mean, kind="stable")[:SHOWN_NAMES]
        width = max(len(self.names[j]) for j in order)
        lines = [
            f"{self.names[j]:<{width}}  {self.mean[j]:>10.4g} +/- {self.stderr[j]:.2g}"
            for j in order
        ]
        n_hidden = len(self.names) - len(order)
        return "\n".join(lines + [f"and {n_hidden:,} more"] * (n_hidden > 0))


def read_training(model: Any, X: Any, y: Any) -> tuple[Forest, Values, np.ndarray]:
    """The trees that were grown on X and y, and those as the kernels read them."""
    values, forest = read_rows(model, X), model._forest
    if not any(bag.sampler.n_draws for bag in forest.bags):
        raise ValueError(
            f"This {type(model).__name__} left no row out of bag. Fit a forest with bootstrap=True."
        )
    classes, targets = model._read_targets(y, n_rows(values))
    own = own_trees(forest, fingerprint(values, targets, count_threads(model.n_jobs)))
    given, known = ([labels.tolist() for labels in c or ()] for c in (classes, model._classes))
    fits = all(bag.sampler.n_rows == len(targets) for bag in own.bags)
    if not (own.trees and fits and given == known and targets.shape[1] == model.n_outputs_):
        raise ValueError(
            "X and y are not the data that the model was fitted on. Out-of-bag estimates need "
            f"the same {forest.bags[-1].sampler.n_rows:,} training rows, in the same order, and "
            "a fit that saw them all at once."
        )
    if own is not forest:
        warnings.warn(
            f"Out-of-bag estimates use only the {len(own.trees)} trees grown on this data.",
            stacklevel=3,
        )
    return own, values, targets


def oob_importance(
    model: Any,
    X: Any,
    y: Any,
    groups: Mapping[Any, Sequence[Any]] | Sequence[Sequence[Any]] | None = None,
) -> Importances:
    """Breiman's permutation importance, from the training data.

    The error is a regression tree's mean squared error, or the share of rows that a classification
    tree gets wrong (half the Brier score, where soft votes come from mixed leaves).

    `groups` maps names to lists of columns that are permuted together; a list of lists also does.
    The groups come first in the result, followed by every other column.
    """
    forest, values, targets = read_training(model, X, y)
    names, members = _number_groups(model._schema, groups)
    in_bag = InBag(forest.bags, count_threads(model.n_jobs))
    rises = permutation_scores(
        forest, values, targets, in_bag, model._method(), model.n_jobs, members
    )
    rises = rises[~np.isnan(rises[:, 0])]
    if not len(rises):
        raise ValueError("Every tree drew every row, so none is out of bag. Lower max_samples.")
    stderr = np.full(len(names), np.nan)
    if len(rises) > 1:
        stderr = spread(rises.T.copy()) / np.sqrt(len(rises) - 1)
    return Importances(names, rises.mean(axis=0), stderr, rises)


def _number_groups(schema: Schema, groups: Any) -> tuple[list[str], np.ndarray]:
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


def oob_curve(model: Any, X: Any, y: Any, scoring: Scoring | None = None) -> np.ndarray:
    """The out-of-bag score of the first tree, of the first two, and so on, from the training data.

    `scoring` is as the `oob_score` parameter, and defaults to the model's, or to accuracy or R2.
    Each score covers the rows that are out of bag so far; it is NaN while they are too few.
    """
    forest, values, targets = read_training(model, X, y)
    scoring = model.oob_score if scoring is None else scoring
    check_parameter("oob_curve", "scoring", scoring, RULES["oob_score"])
    combined = np.zeros((len(targets), forest.outputs.width))
    counts = np.zeros(len(targets), np.intp)
    method, scores = model._method(), np.full(len(forest.trees), np.nan)
    kept = np.full((*combined.shape, 0), np.nan) if method == "median" else combined.copy()
    for index, (rows, answers) in enumerate(_answers(forest, values, method, model.n_jobs)):
        before = counts.take(rows)
        counts[rows] = before + 1
        if method == "median":
            if counts.max() > kept.shape[-1]:
                kept = np.pad(kept, [(0, 0), (0, 0), (0, 8)], constant_values=np.nan)
            kept[rows, :, before] = answers
            combined[rows] = median(kept.take(rows, axis=0))
        else:
            answers += kept.take(rows, axis=0)
            kept[rows] = answers
            combined[rows] = answers / (before + 1)[:, None]
        scored = (combined, targets)
        if not counts.all():
            scored = (combined.compress(counts, axis=0), targets.compress(counts, axis=0))
        try:
            if len(scored[0]) > 1:
                scores[index] = score_values(scoring, *scored, model._classes, forest.outputs)
        except ValueError:  # such as a class that is not yet out of bag
            if counts.all() or index + 1 == len(scores):
                raise
    return scores


def _answers(
    forest: Forest, values: Values, method: Method, n_jobs: int | None
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each tree in turn: the rows that it left out, and its values for them."""
    table = as_table(values)
    for start, stop in spans(len(forest.trees), max(1, ROUTED_LEAVES // table.shape[0])):
        part = forest.subset(range(start, stop))
        in_bag = InBag(part.bags, count_threads(n_jobs))
        for index, leaves in enumerate(each_leaf(part, part.leaves, table, n_jobs, in_bag)):
            rows = np.flatnonzero((leaves >= 0) & weighted_rows(part.bags[index].sampler))
            yield rows, voiced_tree(part, index, method).leaf_values().take(leaves.take(rows), 0)
