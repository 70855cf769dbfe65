"""The quantile regression forest, which weighs the targets of a row's leaf mates."""

from fastforest._kinds.quantile.estimator import QuantileForestRegressor

__all__ = ["QuantileForestRegressor"]
