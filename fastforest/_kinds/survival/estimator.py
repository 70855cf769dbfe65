"""The random survival forest, as a scikit-learn estimator."""

from typing import Any

from fastforest._core.docstrings import FOREST, PREDICTOR, documented
from fastforest._estimators.scikit_learn import Estimator
from fastforest._kinds.survival import model

__all__ = ["RandomSurvivalForest"]


@documented(PREDICTOR, FOREST)
class RandomSurvivalForest(model.RandomSurvivalForest, Estimator):
    """A forest for the time until an event, where some rows are censored before theirs.

    It takes the place of scikit-survival's class of this name. Each split has the largest log-rank
    statistic, with the Poisson variance. Each leaf holds the Nelson-Aalen and Kaplan-Meier
    estimates of the rows that its tree drew.

    Parameters
    ----------
    oob_score : bool or callable
        Whether to predict each training row by the trees that did not draw it, and how to score
        that. True gives Harrell's concordance. A function gets a structured array with the fields
        "event" and "time", and the risks.
    low_memory : bool
        Whether to keep only the risks. The model is then smaller, and has no curves or medians.
    importance : {"impurity", "corrected", "permutation"}
        What `feature_importances_` measures. "impurity" is each feature's share of the variance of
        the trees' risks, which favours features with many values. "corrected" takes off the share
        of a shuffled copy of the feature, and costs a second forest. "permutation" is the drop in
        out-of-bag concordance when the feature is shuffled.

    Attributes
    ----------
    n_outputs_ : int
        1, for the risk.
    unique_times_ : ndarray of shape (n_times,)
    is_event_time_ : ndarray of bool of shape (n_times,)
    oob_prediction_ : ndarray of shape (n_rows,)
        Each training row's risk from the trees that did not draw it, or NaN if all did. Only with
        `oob_score`.
    """

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags
