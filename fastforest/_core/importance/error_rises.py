"""Out-of-bag permutation importance: the rise in the trees' squared error, less its bias.

With a leaf's value p and a row's target y both centred, the squared error is y² - 2py + p². A leaf
also holds the noise of its few rows. Permuting a correlated column sends rows to the odd corners
where trees isolate outliers and rare classes, so p² rises even if the column says nothing of y.

So p² is estimated without that noise, as 2pf - f², where f is the forest's out-of-bag prediction
for the rows that made the leaf. That is scaled by the slope of y on f, which is 0 if f is noise as
well. For a column that is independent of the others, p² does not change on average, and the result
is Breiman's.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from fastforest._core.importance.loss_weights import class_shares, loss_weights
from fastforest._core.importance.permutation import Permuter, draw_folds, standard_error
from fastforest._core.trees.outputs import one_hot
from fastforest._core.trees.statistics import split_features
from fastforest._core.trees.tree import Tree
from fastforest._kernels.analysis.permuting import add_rises, mean_products

SQUARED_DIGITS = 140
"""Sums of squares of numbers within this many powers of ten of 1 fit a double."""
N_FOLDS = 64
"""Rows are summed in this many random folds, whose spread gives the standard error."""


class Rises(NamedTuple):
    per_tree: np.ndarray
    """Trees x groups. Their mean is the importance."""
    stderr: np.ndarray
    """Of that mean, over samples of rows."""


def error_rises(permuter: Permuter, targets: np.ndarray, sample_weight: np.ndarray | None) -> Rises:
    """The rise in the squared error, or half the Brier score, averaged over the outputs.

    A row's rise is averaged over the trees that left it out, and rows count as they did in
    training.
    """
    forest, outputs, counts = permuter.forest, permuter.forest.outputs, permuter.counts
    weights = loss_weights(forest, targets, sample_weight) * (counts > 0)
    weights /= weights.sum() or 1
    predicted = permuter.predictions()
    if outputs.of_classes:
        mean_target = class_shares(targets, weights, outputs)
        if len(outputs.sizes) > 1:
            targets = one_hot(targets, outputs.sizes)
    else:
        _check_range(targets)
        centre = np.einsum("i,ij->j", weights, targets)  # so that no offset costs precision
        targets, predicted = targets - centre, predicted - centre
        mean_target = np.einsum("i,ij->j", weights, targets)
    is_unscored = counts == 0
    vectors, constants = _square_terms(predicted, is_unscored, targets, weights)
    folds = draw_folds(forest.bags[-1].sampler, N_FOLDS)
    divisors = np.maximum(counts, 1) * len(outputs.sizes) * (1 + outputs.of_classes)
    by_row = targets, mean_target, weights / divisors, folds

    def score(
        leaves: dict[int, np.ndarray], index: int, tree: Tree, rows: np.ndarray
    ) -> tuple[np.ndarray | slice, np.ndarray]:
        if not outputs.of_classes:
            tree = tree._replace(values=tree.values - centre)
        is_skipped = permuter.is_out(index) | is_unscored
        offsets = mean_products(tree, leaves[index], is_skipped, vectors, constants)
        used, groups, n_used = _used_groups(tree, permuter.groups, permuter.n_groups)
        rises, seed = np.zeros((n_used, N_FOLDS)), forest.bags[index].seed
        add_rises(
            permuter.reader, tree, rows, groups, seed, permuter.cancel, *by_row, offsets, rises
        )
        return used, rises

    per_tree = np.zeros((len(forest.trees), permuter.n_groups))
    per_fold = np.zeros((permuter.n_groups, N_FOLDS))
    for batch in permuter.batches(len(targets) // 2 + min(len(targets) * N_FOLDS, per_fold.size)):
        task = partial(score, dict(zip(batch, permuter.leaves(batch), strict=True)))
        for index, (used, rises) in zip(batch, permuter.map(task, batch), strict=True):
            per_tree[index, used] = rises.sum(axis=1) * len(per_tree)
            per_fold[used] += rises
    fold_weights = np.bincount(folds, weights, N_FOLDS)
    per_fold -= per_fold.sum(axis=1, keepdims=True) * fold_weights
    return Rises(per_tree, standard_error(per_fold[:, fold_weights > 0]))


def _check_range(targets: np.ndarray) -> None:
    if (extent := np.ptp(targets, axis=0).max()) and abs(np.log10(extent)) > SQUARED_DIGITS:
        raise ValueError(
            "Permutation importance is a squared error, which a double cannot hold when y ranges "
            f"over {extent:.3g}. Rescale y."
        )


def _square_terms(
    predicted: np.ndarray, is_missing: np.ndarray, targets: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each row, a vector and a constant such that p . vector + constant is its 2pf - f².

    `targets` is rows x width, or one column of class codes. `predicted` is overwritten.
    """
    predicted[is_missing] = 0
    mean = np.einsum("i,ij->j", weights, predicted)
    predicted -= mean
    predicted[is_missing] = 0
    if targets.dtype.kind == "i":
        products = np.take_along_axis(predicted, targets, axis=1)[:, 0]
    else:
        products = np.einsum("ij,ij->i", predicted, targets)
    squares = np.einsum("ij,ij->i", predicted, predicted)
    variance = (weights * squares).sum()
    slope = np.clip((weights * products).sum(), 0, variance) / (variance or 1)
    constants = -slope * (squares + 2 * np.einsum("ij,j->i", predicted, mean))
    return np.multiply(predicted, 2 * slope, out=predicted), constants


def _used_groups(
    tree: Tree, groups: np.ndarray, n_groups: int
) -> tuple[np.ndarray | slice, np.ndarray, int]:
    """The groups that need sums, each column's place among them, and their number.

    On a wide table, those are only the groups that the tree splits on.
    """
    if not 0 < len(tree.nodes) < n_groups:
        return slice(None), groups, n_groups
    used = np.unique(groups.take(split_features(tree)))
    places = np.zeros(n_groups, np.int32)
    places[used] = np.arange(len(used))
    return used, places.take(groups), len(used)
