"""The isolation forest, as a scikit-learn estimator."""

from sklearn.base import OutlierMixin

from fastforest._core.docstrings import UNSUPERVISED, documented
from fastforest._estimators.scikit_learn import Estimator
from fastforest._kinds.isolation import model

__all__ = ["IsolationForest"]


@documented(UNSUPERVISED)
class IsolationForest(model.IsolationForest, OutlierMixin, Estimator):
    """Liu, Ting and Zhou's isolation forest, which finds unusual rows without a target.

    Trees cut at random, and a row that few cuts leave alone is an anomaly. A rare level of a
    category is unusual, and so is a new one.

    Parameters
    ----------
    max_samples : "auto", int or float
        The rows that are drawn for each tree: a count, as a float a share, or with "auto" 256.
        It is never more than there are.
    contamination : "auto" or float
        The share of the training rows that are called outliers, up to 0.5. With "auto", an
        outlier is a row whose paths are shorter than average.
    max_features : int or float
        The size of the random subset of the features that each tree uses: a count, or as a float
        a share.
    bootstrap : bool
        Whether a row can be drawn twice for one tree.

    Attributes
    ----------
    offset_ : float
        The score below which a row is an outlier.
    max_samples_ : int
        The rows that were drawn for each tree. Uneven weights can make them fewer than was asked.
    estimators_features_ : list of ndarray
    """
