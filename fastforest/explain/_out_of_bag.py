"""Finds a model's training rows again, and scores them on the trees that left them out."""

import warnings
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from fastforest._core.docstrings import TRAINING_DATA, documented
from fastforest._core.fitted import FittedForest, as_fitted
from fastforest._core.importance.permutation import weighted_rows
from fastforest._core.prediction.aggregation import each_leaf, kernel_table, median
from fastforest._core.prediction.links import Softmax
from fastforest._core.rules import RULES, check_parameter
from fastforest._core.sampling.in_bag import InBag
from fastforest._core.threads import count_threads, spans
from fastforest._core.training.bags import draws_by_class
from fastforest._core.training.coding import fingerprint
from fastforest._core.training.parameters import Scoring
from fastforest._core.trees.forest import Forest, Method
from fastforest._data import Values, n_rows, read_weights
from fastforest._scoring.scores import score_values

ROUTED_LEAVES = 1 << 25
"""Rows times trees that are routed at once: 128 MB of leaf numbers."""


def read_training(fitted: FittedForest, X: Any, y: Any) -> tuple[Forest, Values, np.ndarray]:
    """The trees that were grown on X and y, and those as the kernels read them."""
    recipe, forest = fitted.recipe, fitted.forest
    recipe.require_target("An out-of-bag result")
    values = fitted.read(X)
    if not any(bag.sampler.n_draws for bag in forest.bags):
        raise ValueError(
            f"This {recipe.name} left no row out of bag. Fit a forest with bootstrap=True."
        )
    target, targets = recipe.target.read(y, n_rows(values))
    own = forest.grown_on(fingerprint(values, targets, fitted.n_threads))
    if not own.trees and forest.n_codes.any():  # the fit saw levels that the model has dropped
        own = forest.grown_on(replace(recipe, like=fitted.schema).read(X, y).fingerprint)
    fits = all(bag.sampler.n_rows == len(targets) for bag in own.bags)
    if not (own.trees and fits and target.has_outputs_of(fitted.target)):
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


def read_fit_weights(
    fitted: FittedForest, forest: Forest, targets: np.ndarray, sample_weight: Any
) -> np.ndarray | None:
    """The given weights, or else those of the fit. A model of format 1 does not hold them."""
    if sample_weight is None:
        sample_weight = forest.bags[-1].sampler.sample_weight
    if sample_weight is None and _shows_weights(fitted, forest, targets):
        raise ValueError(
            "This model was fitted with sample_weight, which it does not hold. Pass the same "
            "sample_weight here, or sample_weight=1 to count all rows alike."
        )
    return read_weights(sample_weight, len(targets))


def _shows_weights(fitted: FittedForest, forest: Forest, targets: np.ndarray) -> bool:
    """Whether rows were drawn or weighed unevenly in a way that their classes do not explain."""
    if fitted.recipe.has_stages:  # newer than format 1, and its trees hold copies of rows
        return False
    sampler, seed = forest.bags[-1]
    by_class = fitted.recipe.class_weight or draws_by_class(fitted.recipe.max_samples)
    if not by_class:
        weight, draws = forest.trees[-1].weights.sum(dtype=float), sampler.draw(seed)[1].sum()
        return sampler.chances is not None or not np.isclose(weight, draws)
    if sampler.chances is None or sampler.groups is not None:
        return False
    codes = targets if sampler.units is None else targets[sampler.units]
    return len(np.unique(np.c_[codes, sampler.chances], axis=0)) > len(np.unique(codes, axis=0))


@documented(TRAINING_DATA)
def oob_curve(
    model: Any, X: Any, y: Any, scoring: Scoring | None = None, *, sample_weight: Any = None
) -> np.ndarray:
    """Scores the first tree out of bag, then the first two, and so on.

    Returns
    -------
    ndarray of shape (n_trees,)
        Each score covers the rows that are out of bag so far, and is NaN while they are too few.
        The last is `oob_score_`.
    """
    fitted = as_fitted(model)
    fitted.recipe.require_like_trees("oob_curve")
    forest, values, targets = read_training(fitted, X, y)
    weights = read_fit_weights(fitted, forest, targets, sample_weight)
    scoring = fitted.recipe.oob_score if scoring is None else scoring
    check_parameter("oob_curve", "scoring", scoring, RULES["oob_score"])
    combined = np.zeros((len(targets), forest.outputs.width))
    counts = np.zeros(len(targets), np.intp)
    method, scores = fitted.method, np.full(len(forest.trees), np.nan)
    kept = np.full((*combined.shape, 0), np.nan) if method == "median" else combined.copy()
    for index, (rows, answers) in enumerate(tree_answers(forest, values, method, fitted.n_jobs)):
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
        scored = counts > 0 if weights is None else (counts > 0) & (weights > 0)
        try:
            scores[index] = score_rows(fitted, scoring, combined, targets, weights, scored)
        except ValueError:  # such as a class that is not yet out of bag
            if counts.all() or index + 1 == len(scores):
                raise
    return scores


def score_rows(
    fitted: FittedForest,
    scoring: Scoring,
    values: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray | None,
    marks: np.ndarray,
) -> float:
    """The score of the marked rows' aggregated values; NaN for fewer than two rows."""
    if not marks.all():
        values, targets = values.compress(marks, axis=0), targets.compress(marks, axis=0)
        weights = None if weights is None else weights.compress(marks)
    if len(values) < 2:
        return np.nan
    if isinstance(link := fitted.predictor, Softmax):
        link.check_method(fitted.method)
        values = link.last_step(values)
    return score_values(scoring, fitted.target, targets, values, weights)


def tree_answers(
    forest: Forest, values: Values, method: Method, n_jobs: int | None
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each tree in turn: the rows that it left out, and its values for them."""
    table = kernel_table(values)
    for start, stop in spans(len(forest.trees), max(1, ROUTED_LEAVES // table.shape[0])):
        part = forest.subset(range(start, stop))
        in_bag = InBag(part.bags, count_threads(n_jobs))
        for index, leaves in enumerate(each_leaf(part, part.leaves, table, n_jobs, in_bag)):
            rows = np.flatnonzero((leaves >= 0) & weighted_rows(part.bags[index].sampler))
            yield (
                rows,
                part.combined_tree(index, method).leaf_values().take(leaves.take(rows), 0),
            )
