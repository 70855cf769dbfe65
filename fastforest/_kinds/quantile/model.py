"""The quantile regression forest."""

from collections.abc import Callable
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from fastforest._core.fitted import FittedForest
from fastforest._core.training.dataset import Dataset
from fastforest._core.training.parameters import Scoring
from fastforest._estimators.supervised_forests import ForestRegressor
from fastforest._kinds.quantile.parts import LeafMates, OneNumber, QuantilePredictor
from fastforest._kinds.quantile.quantiles import (
    Quantiles,
    out_of_bag_quantiles,
)


class QuantileForestRegressor(ForestRegressor):
    _target = OneNumber
    monotonic_cst: Any

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 3,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = 1.0,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = True,
        oob_score: Scoring = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        warm_start: bool = False,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: Any = None,
        categorical_features: Any = "from_dtype",
        replace: bool = True,
        max_features_per_tree: float | str | None = None,
        aggregation: str = "mean",
        importance: str = "impurity",
    ) -> None:
        self._keep_parameters(locals())

    def predict_quantiles(self, X: Any, quantiles: Any = (0.05, 0.5, 0.95)) -> np.ndarray:
        """Predicts quantiles of the target.

        Each comes from the training rows that share a leaf with the row: it is the lowest of their
        targets at which their weight reaches the quantile. So quantiles never cross.

        Returns
        -------
        ndarray of shape (n_rows, n_quantiles)
            In the order asked for. A single number gives the shape (n_rows,).
        """
        return _at_quantiles(partial(self._new_quantiles, self._fitted_forest(), X), quantiles)

    def predict_interval(self, X: Any, coverage: float = 0.9) -> np.ndarray:
        """Predicts an interval for the target, calibrated on the out-of-bag rows.

        Returns
        -------
        ndarray of shape (n_rows, 2)
            The lower and upper ends.
        """
        fitted = self._fitted_forest()
        return _interval(fitted, partial(self._new_quantiles, fitted, X), coverage)

    def oob_quantiles(self, quantiles: Any = (0.05, 0.5, 0.95)) -> np.ndarray:
        """Gives the training rows' quantiles, from the trees that left each row out.

        `predict_quantiles` on the training rows would count each row's own target.

        Returns
        -------
        ndarray of shape (n_training_rows, n_quantiles)
            NaN for a row that was in every bag, or had no weight. A single number gives the shape
            (n_training_rows,).
        """
        return _at_quantiles(partial(self._training_quantiles, self._fitted_forest()), quantiles)

    def oob_interval(self, coverage: float = 0.9) -> np.ndarray:
        """Gives the training rows' intervals, from the trees that left each row out.

        Returns
        -------
        ndarray of shape (n_training_rows, 2)
            The lower and upper ends. NaN for a row that was in every bag, or had no weight.
        """
        fitted = self._fitted_forest()
        return _interval(fitted, partial(self._training_quantiles, fitted), coverage)

    def _new_quantiles(self, fitted: FittedForest, X: Any, levels: np.ndarray) -> np.ndarray:
        forest, table = fitted.forest, fitted.table(X)
        if "quantiles" not in forest.cache:
            forest.cache["quantiles"] = Quantiles(forest, _predictor(fitted).training, self.n_jobs)
        return forest.cache["quantiles"].predict(table, levels, self.n_jobs)

    def _training_quantiles(self, fitted: FittedForest, levels: np.ndarray) -> np.ndarray:
        forest, kept = fitted.forest, _predictor(fitted)
        if not any(bag.sampler.n_draws for bag in forest.bags):
            raise ValueError("This forest left no row out of bag. Fit it with bootstrap=True.")
        if kept.rows is None:
            raise ValueError(
                "This model is from fastforest 0.1.0, which kept the training targets but not "
                "their order. Fit it again to get out-of-bag quantiles."
            )
        return out_of_bag_quantiles(forest, kept.training, kept.rows, levels, self.n_jobs)

    def _ingredients(self) -> dict[str, Any]:
        return super()._ingredients() | {"leaf_estimator": LeafMates()}

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if self.monotonic_cst is not None:
            raise ValueError(
                "monotonic_cst constrains the leaves' means, and could not hold for quantiles. "
                "Set it to None, or use RandomForestRegressor."
            )

    def _check_dataset(self, dataset: Dataset) -> None:
        super()._check_dataset(dataset)
        earlier = self._fitted.forest if self._continues() else None
        if earlier is not None and earlier.grown_on(dataset.fingerprint) is not earlier:
            raise ValueError(
                "warm_start needs the same X and y throughout in a quantile forest, whose trees "
                "all weigh the same training rows. Set warm_start=False to fit anew."
            )


def _predictor(fitted: FittedForest) -> QuantilePredictor:
    assert isinstance(fitted.predictor, QuantilePredictor)
    return fitted.predictor


def _interval(
    fitted: FittedForest, find: Callable[[np.ndarray], np.ndarray], coverage: float
) -> np.ndarray:
    if not (isinstance(coverage, Real) and 0 < float(coverage) < 1):
        raise ValueError(
            f"coverage must be a number between 0 and 1, such as 0.9. Got {coverage!r} instead."
        )
    level, margin = _predictor(fitted).calibration.level_and_margin(float(coverage))
    return find(np.array([level, 1 - level])) + np.array([-margin, margin])


def _at_quantiles(find: Callable[[np.ndarray], np.ndarray], quantiles: Any) -> np.ndarray:
    levels = np.asarray(quantiles)
    is_numbers = levels.dtype.kind in "fiu" and levels.ndim <= 1 and levels.size > 0
    if not (is_numbers and levels.min() >= 0 and levels.max() <= 1):
        raise ValueError(
            f"quantiles must be one or more numbers from 0 to 1. Got {quantiles!r} instead."
        )
    values = find(levels.astype(float).ravel())
    return values if levels.ndim else values[:, 0]
