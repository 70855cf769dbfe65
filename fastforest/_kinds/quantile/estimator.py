"""The quantile regression forest, as a scikit-learn estimator."""

from typing import Any

from fastforest._core.docstrings import FOREST_REGRESSOR, documented
from fastforest._estimators.scikit_learn import RegressorEstimator
from fastforest._kinds.quantile import model

__all__ = ["QuantileForestRegressor"]


@documented(FOREST_REGRESSOR)
class QuantileForestRegressor(model.QuantileForestRegressor, RegressorEstimator):
    """Meinshausen's quantile regression forest, with intervals calibrated out of bag.

    It is a `RandomForestRegressor` of one output that also keeps the training targets, and the
    leaf of each in every tree. `predict` gives the mean. Leaves are larger by default, which
    lowers the pinball loss.

    Parameters
    ----------
    monotonic_cst : None
        It must be None: a constraint on the leaves' means would not hold for quantiles.
    """

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = False
        return tags
