"""The causal forest, as a scikit-learn estimator."""

from typing import Any, ClassVar

from fastforest._core.docstrings import MODEL, documented
from fastforest._estimators.scikit_learn import Estimator
from fastforest._kinds.causal import model

__all__ = ["CausalForest"]


@documented(MODEL)
class CausalForest(model.CausalForest, Estimator):
    """Athey, Tibshirani and Wager's causal forest: the effect of a treatment on each row.

    The treatment and the outcome are first centred by what the features predict of them out of
    bag. The trees are honest: each splits on some rows, and fills its leaves from others. The
    effects are causal only if the features hold every common cause of treatment and outcome.

    Parameters
    ----------
    n_estimators : int
        The number of trees. Intervals need more of them than effects do, and are wider with few.
    min_samples_leaf : int
        The fewest treated rows, and the fewest controls, that a split leaves on each side. Of a
        continuous treatment, those are the rows that got more and less than expected. Larger
        leaves give smoother effects.
    max_features : "auto", int, float, {"sqrt", "log2"} or None
        The features that are drawn at each node: a count, as a float a share, the square root or
        logarithm of their number, or None for all. "auto" is 20 more than the square root.
    max_samples : float
        The share of the rows, or of the groups, that each tree draws: at most 0.5. It splits on
        half of those.

    Attributes
    ----------
    oob_prediction_ : ndarray of shape (n_rows,)
    oob_score_ : float
    propensity_ : ndarray of shape (n_rows,)
    feature_importances_ : ndarray of shape (n_features,)
    estimators_samples_ : list of ndarray of int
    """

    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": False, "treatment": True}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags
