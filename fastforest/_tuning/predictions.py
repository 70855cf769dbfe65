"""What some of a trial's trees say out of bag."""

from typing import NamedTuple

import numpy as np

from fastforest._core.trees.tree import Tree
from fastforest._data import sparse


class SparseShares(NamedTuple):
    """Rows x many classes, as a product that is worked out only for the rows asked for.

    It takes a few numbers for each row and tree, however many classes there are.
    """

    reached: "sparse.csr_array"
    """Rows x the leaves of all trees: each one's weight in the row's mean."""
    leaf_shares: "sparse.csr_array"
    """Those leaves x classes."""

    def take(self, rows: np.ndarray, axis: int) -> np.ndarray:
        return (self.reached[rows] @ self.leaf_shares).toarray()

    def toward(self, other: "SparseShares", steps: np.ndarray) -> "SparseShares":
        weights = [self.reached * (1 - steps), other.reached * steps]
        leaf_shares = sparse.vstack([self.leaf_shares, other.leaf_shares], "csr")
        return SparseShares(sparse.hstack(weights, "csr"), leaf_shares)


class OutOfBagPrediction(NamedTuple):
    values: np.ndarray | SparseShares
    """Rows x width. Zeros for a row that no tree left out."""
    counts: np.ndarray
    """The trees that left each row out."""

    def joined(self, other: "OutOfBagPrediction") -> "OutOfBagPrediction":
        """The mean over the trees of both."""
        counts = self.counts + other.counts
        return OutOfBagPrediction(self._toward(other, other.counts / np.maximum(counts, 1)), counts)

    def filled(self, whole: "OutOfBagPrediction") -> "OutOfBagPrediction":
        """Rows that these trees never left out take the whole's answer, to keep all the rows."""
        is_absent = self.counts == 0
        counts = np.where(is_absent, whole.counts, self.counts)
        return OutOfBagPrediction(self._toward(whole, is_absent.astype(float)), counts)

    def _toward(self, other: "OutOfBagPrediction", steps: np.ndarray) -> np.ndarray | SparseShares:
        """Each row's values, moved this share of the way to the other's."""
        if isinstance(self.values, SparseShares):
            assert isinstance(other.values, SparseShares)
            return self.values.toward(other.values, steps[:, None])
        return self.values + (other.values - self.values) * steps[:, None]


def sparse_prediction(tree: Tree, leaves: np.ndarray) -> OutOfBagPrediction:
    """Of one tree, from each row's leaf, which is -1 in the bag."""
    is_out, shares = leaves >= 0, sparse.csr_array(tree.values)
    leaves = leaves[is_out]
    if tree.labels is not None:  # a pure leaf is a row of the identity
        labels, width = tree.labels.take(leaves).astype(np.int32), shares.shape[1]
        leaves = np.where(labels >= 0, labels, width + ~labels)
        shares = sparse.vstack([sparse.eye_array(width), shares], "csr")
    starts = np.append(0, np.cumsum(is_out))
    reached = sparse.csr_array(
        (np.ones(len(leaves)), leaves, starts), (len(is_out), shares.shape[0])
    )
    return OutOfBagPrediction(SparseShares(reached, shares), is_out.astype(np.int32))
