"""The quantile regression forest."""

from collections.abc import Callable
from functools import partial
from numbers import Real
from typing import Any, Self

import numpy as np

from fastforest._core.training.dataset import Dataset
from fastforest._core.training.encoded import SAFE_EXPONENT
from fastforest._core.training.growing import grow_trees
from fastforest._core.trees.forest import Forest
from fastforest._core.trees.tree import Tree
from fastforest._data.targets import LARGEST_TARGET
from fastforest._estimators.forest_tasks import ForestRegressor
from fastforest._estimators.out_of_bag import Scoring, own_trees
from fastforest._kernels.base.table import Table
from fastforest._kinds.quantile.calibration import Calibration, conformity_scores
from fastforest._kinds.quantile.quantiles import (
    Quantiles,
    TrainingLeaves,
    out_of_bag_quantiles,
    sort_training_leaves,
)
from fastforest._storage.checks import check_range, checked_array, require


class QuantileForestRegressor(ForestRegressor):
    """Meinshausen's quantile regression forest, with intervals calibrated out of bag.

    It is a `RandomForestRegressor` of one output that also keeps the training targets, and the
    leaf of each in every tree. `predict` gives the mean. Leaves are larger by default, which
    lowers the pinball loss.
    """

    _targets_: np.ndarray
    _weights_: np.ndarray | None
    _leaves_: np.ndarray
    _strains_: np.ndarray
    _rows_: np.ndarray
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

        Each is the lowest training target at which the weight of the row's leaf mates reaches
        the quantile, so they never cross.

        Parameters
        ----------
        X : frame, array or sparse matrix of shape (n_rows, n_columns)
        quantiles : float or sequence of float, default=(0.05, 0.5, 0.95)
            From 0 to 1, in any order.

        Returns
        -------
        ndarray of shape (n_rows, n_quantiles), or (n_rows,) for a single number
        """
        model = self._snapshot()
        return _at_quantiles(partial(model._new_quantiles, model._table(X)), quantiles)

    def predict_interval(self, X: Any, coverage: float = 0.9) -> np.ndarray:
        """Predicts an interval for the target, calibrated on the out-of-bag rows.

        Parameters
        ----------
        X : frame, array or sparse matrix of shape (n_rows, n_columns)
        coverage : float, default=0.9
            The share of targets that the intervals should hold, ends included.

        Returns
        -------
        ndarray of shape (n_rows, 2)
        """
        model = self._snapshot()
        return model._interval(partial(model._new_quantiles, model._table(X)), coverage)

    def oob_quantiles(self, quantiles: Any = (0.05, 0.5, 0.95)) -> np.ndarray:
        """Gives the training rows' quantiles, from the trees that left each row out.

        `predict_quantiles` on the training rows would count each row's own target.

        Parameters
        ----------
        quantiles : float or sequence of float, default=(0.05, 0.5, 0.95)
            From 0 to 1, in any order.

        Returns
        -------
        ndarray of shape (n_training_rows, n_quantiles), or (n_training_rows,) for a single number
            NaN for a row that was in every bag, or had no weight.
        """
        return _at_quantiles(self._snapshot()._training_quantiles, quantiles)

    def oob_interval(self, coverage: float = 0.9) -> np.ndarray:
        """Gives the training rows' intervals, from the trees that left each row out.

        Parameters
        ----------
        coverage : float, default=0.9
            The share of targets that the intervals should hold, ends included.

        Returns
        -------
        ndarray of shape (n_training_rows, 2)
            NaN for a row that was in every bag, or had no weight.
        """
        model = self._snapshot()
        model._fitted_forest()
        return model._interval(model._training_quantiles, coverage)

    def _interval(self, find: Callable[[np.ndarray], np.ndarray], coverage: float) -> np.ndarray:
        if not (isinstance(coverage, Real) and 0 < float(coverage) < 1):
            raise ValueError(
                f"coverage must be a number between 0 and 1, such as 0.9. Got {coverage!r} instead."
            )
        if "calibration" not in self._derived:
            self._derived["calibration"] = Calibration(self._strains_, self._weights_)
        level, margin = self._derived["calibration"].level_and_margin(float(coverage))
        return find(np.array([level, 1 - level])) + np.array([-margin, margin])

    def _residents(self) -> TrainingLeaves:
        return TrainingLeaves(self._targets_, self._weights_, self._leaves_)

    def _new_quantiles(self, table: Table, levels: np.ndarray) -> np.ndarray:
        if "quantiles" not in self._derived:
            self._derived["quantiles"] = Quantiles(self._forest, self._residents(), self.n_jobs)
        return self._derived["quantiles"].predict(table, levels, self.n_jobs)

    def _training_quantiles(self, levels: np.ndarray) -> np.ndarray:
        forest = self._fitted_forest()
        if not any(bag.sampler.n_draws for bag in forest.bags):
            raise ValueError("This forest left no row out of bag. Fit it with bootstrap=True.")
        if "_rows_" not in vars(self):
            raise ValueError(
                "This model is from fastforest 0.1.0, which kept the training targets but not "
                "their order. Fit it again to get out-of-bag quantiles."
            )
        return out_of_bag_quantiles(forest, self._residents(), self._rows_, levels, self.n_jobs)

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if self.monotonic_cst is not None:
            raise ValueError(
                "monotonic_cst constrains the leaves' means, and could not hold for quantiles. "
                "Set it to None, or use RandomForestRegressor."
            )

    def _read_targets(self, y: Any, count: int) -> tuple[list[np.ndarray] | None, np.ndarray]:
        classes, targets = super()._read_targets(y, count)
        if targets.shape[1] > 1:
            raise ValueError(
                f"y should be a 1d array, but it has {targets.shape[1]} outputs, which have no "
                "common order. Fit one QuantileForestRegressor for each."
            )
        return classes, targets

    def _fit_examples(self, dataset: Dataset, grow: Callable[..., list[Tree]] = grow_trees) -> Self:
        if self._continues() and own_trees(self._forest, dataset.fingerprint) is not self._forest:
            raise ValueError(
                "warm_start needs the same X and y throughout in a quantile forest, whose trees "
                "all weigh the same training rows. Set warm_start=False to fit anew."
            )
        return super()._fit_examples(dataset, grow)

    def _study(self, forest: Forest, dataset: Dataset) -> dict[str, Any]:
        values, targets = dataset.encoded.values, dataset.encoded.targets[:, 0]
        training, order = sort_training_leaves(
            forest, values, targets, dataset.sample_weight, self.n_jobs
        )
        return super()._study(forest, dataset) | {
            "_targets_": training.targets,
            "_weights_": training.weights,
            "_leaves_": training.leaves,
            "_rows_": order.astype(np.int32),
            "_strains_": conformity_scores(forest, training, order, dataset.groups, self.n_jobs),
        }

    @property
    def estimators_(self) -> Any:
        """The trees, built on first use. They cannot be replaced."""
        return super().estimators_

    @estimators_.setter
    def estimators_(self, members: Any) -> None:
        raise ValueError(
            "estimators_ cannot be changed in a quantile forest, whose intervals are calibrated "
            "on all its trees. Fit again with another n_estimators."
        )

    def _check_fitted_state(self) -> None:
        """For a model that was loaded."""
        state, sizes = self.__dict__, [len(tree.counts) for tree in self._forest.trees]
        require(self._forest.outputs.width == 1, "a quantile forest has several outputs")
        targets = checked_array(state, "_targets_", "f8", (None,))
        require(len(targets) and (targets[:-1] <= targets[1:]).all(), "the targets are not sorted")
        check_range(targets, "_targets_", -LARGEST_TARGET, LARGEST_TARGET)
        conformity = checked_array(state, "_strains_", "f8", targets.shape)
        check_range(conformity[~np.isnan(conformity)], "_strains_", -1, 2 * LARGEST_TARGET)
        if state["_weights_"] is not None:
            weights = checked_array(state, "_weights_", "f8", targets.shape)
            check_range(weights, "_weights_", 2.0**-SAFE_EXPONENT, 2)
        if "_rows_" in state:
            n_rows = {bag.sampler.n_rows for bag in self._forest.bags}
            require(len(n_rows) == 1, "the trees of a quantile forest differ in their rows")
            rows = checked_array(state, "_rows_", "i4", targets.shape)
            check_range(rows, "_rows_", 0, n_rows.pop() - 1)
        leaves = checked_array(state, "_leaves_", "u1 u2 u4", (len(sizes), len(targets)))
        require((leaves.max(axis=1) < sizes).all(), "a training row is in a leaf that is not there")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = False
        return tags


def _at_quantiles(find: Callable[[np.ndarray], np.ndarray], quantiles: Any) -> np.ndarray:
    levels = np.asarray(quantiles)
    is_numbers = levels.dtype.kind in "fiu" and levels.ndim <= 1 and levels.size > 0
    if not (is_numbers and levels.min() >= 0 and levels.max() <= 1):
        raise ValueError(
            f"quantiles must be one or more numbers from 0 to 1. Got {quantiles!r} instead."
        )
    values = find(levels.astype(float).ravel())
    return values if levels.ndim else values[:, 0]
