"""Breiman's proximity: the share of trees in which two rows end in the same leaf."""

from typing import Any

import numpy as np

from fastforest._core.docstrings import TRAINING_DATA, documented
from fastforest._core.fitted import FittedForest, as_fitted
from fastforest._core.importance.permutation import weighted_rows
from fastforest._core.prediction.aggregation import each_leaf, kernel_table
from fastforest._core.sampling.in_bag import InBag
from fastforest._data import read_labels, sparse
from fastforest.explain._inputs import check_count
from fastforest.explain._nearest import nearest
from fastforest.explain._out_of_bag import read_training


@documented()
def proximity(model: Any, X: Any, top_k: int = 10, *, reference: Any = None) -> "sparse.csr_array":
    """Finds each row's nearest neighbours, by the share of trees in which they share a leaf.

    Parameters
    ----------
    reference : frame, array-like, sparse matrix or None
        The rows among which to look, such as the training rows. With None they are the other
        rows of X.

    Returns
    -------
    scipy.sparse.csr_array of shape (n_rows, n_rows) or (n_rows, n_reference_rows)
        Each row's `top_k` largest proximities, or fewer if fewer rows share a leaf with it.
    """
    fitted = _of_like_trees(model, "proximity")
    top_k, leaves = check_count("top_k", top_k), fitted.leaves(X)
    if reference is None:
        return nearest(fitted.forest, fitted.n_jobs, leaves, top_k)
    return nearest(fitted.forest, fitted.n_jobs, fitted.leaves(reference), top_k, leaves)


@documented(TRAINING_DATA)
def oob_proximity(model: Any, X: Any, y: Any, top_k: int = 10) -> "sparse.csr_array":
    """Finds the training rows' nearest neighbours, each pair by the trees that left both out.

    A tree parts the rows that it was grown on by their targets, so their plain proximities show
    the classes apart even in noise. These do not.

    Returns
    -------
    scipy.sparse.csr_array of shape (n_rows, n_rows)
        Each row's largest proximities to other rows. A row of weight zero has none.
    """
    fitted, top_k = _of_like_trees(model, "oob_proximity"), check_count("top_k", top_k)
    forest, values, _ = read_training(fitted, X, y)
    in_bag = InBag(forest.bags, fitted.n_threads)
    leaves = each_leaf(forest, forest.leaves, kernel_table(values), fitted.n_jobs, in_bag)
    for tree_leaves, bag in zip(leaves, forest.bags, strict=True):
        tree_leaves[~weighted_rows(bag.sampler)] = -1
    return nearest(forest, fitted.n_jobs, leaves, top_k)


@documented()
def proximity_coordinates(model: Any, X: Any) -> np.ndarray:
    """Places the rows in a plane, by classical scaling of their proximities.

    Returns
    -------
    ndarray of shape (n_rows, 2)
        The squared distance between two rows approximates 2 (1 - their proximity).
    """
    fitted = as_fitted(model)
    return scale_leaves(fitted, fitted.leaves(X))


def scale_leaves(fitted: FittedForest, leaves: np.ndarray) -> np.ndarray:
    """Proximities are the products of the rows' leaf indicators, so they need never be formed."""
    from scipy.sparse.linalg import LinearOperator, eigsh

    fitted.recipe.require_like_trees("A map of proximities")
    n_trees, n_rows = leaves.shape
    if n_rows < 3:
        raise ValueError(f"A map of proximities needs at least 3 rows. X has {n_rows}.")
    if (leaves == leaves[:, :1]).all():
        return np.zeros((n_rows, 2))
    firsts = np.cumsum([0, *(len(tree.counts) for tree in fitted.forest.trees)])
    columns, starts = (leaves.T + firsts[:-1]).ravel(), n_trees * np.arange(n_rows + 1)
    marks = sparse.csr_array((np.ones(leaves.size), columns, starts), (n_rows, firsts[-1]))

    def centred_product(vector: np.ndarray) -> np.ndarray:
        product = marks @ (marks.T @ (vector - vector.mean())) / n_trees
        return product - product.mean() + vector  # the identity keeps low ranks solvable

    start = np.random.default_rng(0).normal(size=n_rows)
    sizes, axes = eigsh(LinearOperator((n_rows, n_rows), centred_product), 2, v0=start, tol=1e-8)
    axes *= np.sign(axes[np.abs(axes).argmax(axis=0), [0, 1]])
    return (axes * np.sqrt(np.maximum(sizes - 1, 0)))[:, ::-1]


@documented()
def outlier_scores(model: Any, X: Any, y: Any = None, top_k: int = 50) -> np.ndarray:
    """Scores how far each row is from the others of its class, by Breiman's measure.

    That is 1 / the sum of the row's squared proximities to itself and its `top_k` nearest in the
    class, less the class's median, over the mean absolute deviation from that median.

    Parameters
    ----------
    y : array-like of shape (n_rows,) or (n_rows, n_outputs), or None
        The rows' classes. None takes the predicted ones. In regression all rows are one class,
        and y is not used.

    Returns
    -------
    ndarray of shape (n_rows,)
        About 0 for a typical row. Over 10 is suspect.
    """
    fitted = _of_like_trees(model, "outlier_scores")
    top_k, leaves = check_count("top_k", top_k), fitted.leaves(X)
    scores = np.zeros(leaves.shape[1])
    classes = np.zeros(len(scores), np.intp)
    if fitted.classes is not None:
        codes = read_labels(fitted.predict(X) if y is None else y, len(scores))[1]
        for column in codes.T:
            classes = np.unique(classes * (column.max() + 1) + column, return_inverse=True)[1]
    order = np.argsort(classes, kind="stable")
    for rows in np.split(order, np.cumsum(np.bincount(classes))[:-1]):
        near = nearest(fitted.forest, fitted.n_jobs, leaves.take(rows, axis=1), top_k)
        raw = 1 / (1 + near.power(2).sum(axis=1))
        raw -= np.median(raw)
        scores[rows] = raw / (np.abs(raw).mean() or 1)
    return scores


def _of_like_trees(model: Any, user: str) -> FittedForest:
    fitted = as_fitted(model)
    fitted.recipe.require_like_trees(user)
    return fitted
