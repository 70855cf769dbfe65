"""Breiman's proximity: the share of trees in which two rows end in the same leaf."""

from typing import Any

import numpy as np

from fastforest._core.docstrings import TRAINING_DATA, documented
from fastforest._core.fitted import FittedForest, as_fitted
from fastforest._core.importance.permutation import weighted_rows
from fastforest._core.leaves.mates import index_mates
from fastforest._core.prediction.aggregation import THREAD_WALKS, each_leaf, kernel_table
from fastforest._core.sampling.in_bag import InBag
from fastforest._core.threads import count_threads, even_spans, map_on_threads
from fastforest._core.trees.forest import Forest
from fastforest._data import read_labels, sparse
from fastforest._kernels.base.arrays import Cancel
from fastforest._kernels.mates.nearest import SHARE_UNIT, nearest_rows
from fastforest.explain._inputs import check_count
from fastforest.explain._out_of_bag import read_training

SPANS_PER_THREAD = 8
"""Rows in large leaves cost more, and sorting by leaf brings them together."""


def nearest(
    forest: Forest,
    n_jobs: int | None,
    leaves: np.ndarray,
    top_k: int,
    queries: np.ndarray | None = None,
) -> "sparse.csr_array":
    """Queries x rows, from trees x rows of leaves. With no queries, the rows among themselves.

    A tree in which either row has the leaf -1 does not count for the pair.
    """
    (n_trees, n_rows), as_shares = leaves.shape, bool(leaves.min() < 0)
    # In the order of the first tree's leaves, a row's mates are near it in memory, and so are
    # those of the next row.
    order = np.argsort(leaves[0], kind="stable").astype(np.int32)
    query_order = order if queries is None else np.argsort(queries[0], kind="stable")
    indexed = leaves.T[order]
    asked = indexed if queries is None else queries.T[query_order]
    n_threads = min(count_threads(n_jobs), 1 + asked.size // THREAD_WALKS)
    mates, cancel = index_mates(forest, indexed.T, n_threads), Cancel()

    def search(span: tuple[int, int]) -> tuple[np.ndarray, ...]:
        first_own = span[0] if queries is None else -1
        rows = asked[slice(*span)]
        return nearest_rows(mates, indexed, rows, min(top_k, n_rows), first_own, as_shares, cancel)

    parts = even_spans(len(asked), len(asked), n_threads * SPANS_PER_THREAD)
    found = map_on_threads(search, parts, n_threads, cancel)
    lengths, rows, counts = map(np.concatenate, zip(*found, strict=True))
    starts = np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])
    starts = starts.astype(np.int32 if len(rows) < 2**31 else np.int64)
    shares = counts * SHARE_UNIT if as_shares else counts / n_trees
    result = sparse.csr_array((shares, order.take(rows), starts), (len(asked), n_rows))
    return result[np.argsort(query_order)].sorted_indices()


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
    fitted = as_fitted(model)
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
    fitted, top_k = as_fitted(model), check_count("top_k", top_k)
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
    fitted = as_fitted(model)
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
