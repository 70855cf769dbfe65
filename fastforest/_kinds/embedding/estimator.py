"""The embedding, as a scikit-learn transformer."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn import get_config
from sklearn.base import TransformerMixin

from fastforest._core.docstrings import UNSUPERVISED, documented
from fastforest._core.fitted import FittedForest
from fastforest._core.prediction.aggregation import for_blocks
from fastforest._estimators.scikit_learn import Estimator
from fastforest._kernels.analysis.structure import preorder
from fastforest._kinds.embedding import model

__all__ = ["RandomTreesEmbedding"]

BLOCK_LEAVES = 1 << 18
"""Rows times trees that are found at once, so that turning them to rows stays in the cache."""


@documented(UNSUPERVISED)
class RandomTreesEmbedding(model.RandomTreesEmbedding, TransformerMixin, Estimator):
    """Codes each row by the leaves in which it ends, in trees that cut at random.

    The result has a column for each leaf of each tree. Rows that are alike share many of them,
    so a linear model on it can follow curves and interactions.

    Parameters
    ----------
    min_impurity_decrease : float
        A node is split only if that lowers the variance of a random target by this much, times
        the node's share of the tree's weight.
    sparse_output : bool
        Whether `transform` gives a sparse matrix, or else an array.

    Attributes
    ----------
    one_hot_encoder_ : sklearn.preprocessing.OneHotEncoder
    feature_importances_ : ndarray of shape (n_features,)
        Each feature's share of the drop in a random target's variance.
    """

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        """Grows the trees, and codes the same rows.

        Returns
        -------
        sparse matrix or ndarray of shape (n_rows, n_leaves)
            As `transform` gives.
        """
        return self.fit(X, y, sample_weight).transform(X)

    def transform(self, X: Any) -> Any:
        """Codes each row by its leaves.

        Returns
        -------
        sparse matrix or ndarray of shape (n_rows, n_leaves)
            For each tree in turn, 1 in the column of the row's leaf.
        """
        fitted = self._fitted_forest()
        table, n_trees, router = fitted.table(X), fitted.n_trees, fitted.forest.leaves
        firsts = np.cumsum([0, *(len(tree.counts) for tree in fitted.forest.trees)])
        n_rows = table.shape[0]
        dtype = np.int32 if max(n_rows * n_trees, firsts[-1]) < 2**31 else np.int64
        columns, ones = np.empty((n_rows, n_trees), dtype), np.empty((n_rows, n_trees))

        def fill(start: int, stop: int) -> None:
            leaves = np.empty((n_trees, stop - start), np.int32)
            router.find_leaves(table, start, stop, leaves)
            np.add(leaves.T, firsts[:-1].astype(dtype), out=columns[start:stop])
            ones[start:stop] = 1

        router.prepare(table)
        for_blocks(fill, n_rows, n_trees, self.n_jobs, BLOCK_LEAVES)
        starts = np.arange(n_rows + 1, dtype=dtype) * n_trees
        is_array = get_config()["sparse_interface"] == "sparray"
        container = sparse.csr_array if is_array else sparse.csr_matrix
        coded = container((ones.ravel(), columns.ravel(), starts), (n_rows, firsts[-1]))
        return coded if self.sparse_output else coded.toarray()

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Names the columns of `transform`.

        Parameters
        ----------
        input_features : array-like of str or None
            Only checked against the names seen in `fit`.

        Returns
        -------
        ndarray of str
            "randomtreesembedding_{tree}_{leaf}", where a leaf has its number in `tree_`.
        """
        fitted = self._fitted_forest()
        names, n_columns = fitted.schema.feature_names, fitted.schema.n_columns
        if input_features is not None and len(input_features) != n_columns:
            raise ValueError(
                f"input_features should have length equal to the {n_columns} columns seen in fit. "
                f"Got {len(input_features)}."
            )
        if not (input_features is None or names is None or list(input_features) == list(names)):
            raise ValueError("input_features is not equal to feature_names_in_.")
        leaves = enumerate(_leaf_ids(fitted))
        return np.array([f"randomtreesembedding_{t}_{n}" for t, ids in leaves for n in ids], object)

    @property
    def one_hot_encoder_(self) -> Any:
        """Turns the result of `apply` into that of `transform`. It is built on first use."""
        from sklearn.preprocessing import OneHotEncoder

        def build(fitted: FittedForest) -> Any:
            ids = _leaf_ids(fitted)
            encoder = OneHotEncoder(categories=ids, sparse_output=self.sparse_output)
            return encoder.fit([[each[0] for each in ids]])

        return self._derive("encoder", build)


def _leaf_ids(fitted: FittedForest) -> list[np.ndarray]:
    return [np.flatnonzero(preorder(t.nodes, t.root)[0] < 0) for t in fitted.forest.trees]
