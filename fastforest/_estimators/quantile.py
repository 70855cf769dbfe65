"""The quantile regression forest."""

from collections.abc import Callable
from numbers import Real
from typing import Any, Self

import numpy as np

from fastforest._data.targets import LARGEST_TARGET
from fastforest._estimators.combining import ForestRegressor
from fastforest._estimators.examples import Examples
from fastforest._estimators.out_of_bag import Scoring, own_trees
from fastforest._forest.calibration import Calibration, measure_strains
from fastforest._forest.forest import Forest
from fastforest._forest.growing import grow_trees
from fastforest._forest.quantiles import Quantiles, Residents, find_residents
from fastforest._forest.training import SAFE_EXPONENT
from fastforest._forest.tree import Tree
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
        """Rows x quantiles, in the order given; or one number a row for a single number.

        Each is the lowest training target at which the weight of the row's leaf mates reaches
        the quantile, so they never cross.
        """
        table, levels = self._table(X), np.asarray(quantiles)
        is_numbers = levels.dtype.kind in "fiu" and levels.ndim <= 1 and levels.size > 0
        if not (is_numbers and levels.min() >= 0 and levels.max() <= 1):
            raise ValueError(
                f"quantiles must be one or more numbers from 0 to 1. Got {quantiles!r} instead."
            )
        values = self._quantiles().predict(table, levels.astype(float).ravel(), self.n_jobs)
        return values if levels.ndim else values[:, 0]

    def predict_interval(self, X: Any, coverage: float = 0.9) -> np.ndarray:
        """Rows x 2: bounds that held `coverage` of the out-of-bag targets, ends included."""
        table = self._table(X)
        if not (isinstance(coverage, Real) and 0 < float(coverage) < 1):
            raise ValueError(
                f"coverage must be a number between 0 and 1, such as 0.9. Got {coverage!r} instead."
            )
        if "calibration" not in self._derived:
            self._derived["calibration"] = Calibration(self._strains_, self._weights_)
        level, margin = self._derived["calibration"].level_and_margin(float(coverage))
        bounds = self._quantiles().predict(table, np.array([level, 1 - level]), self.n_jobs)
        return bounds + np.array([-margin, margin])

    def _quantiles(self) -> Quantiles:
        if "quantiles" not in self._derived:
            residents = Residents(self._targets_, self._weights_, self._leaves_)
            self._derived["quantiles"] = Quantiles(self._forest, residents, self.n_jobs)
        return self._derived["quantiles"]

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

    def _fit_examples(
        self, examples: Examples, grow: Callable[..., list[Tree]] = grow_trees
    ) -> Self:
        if self._continues() and own_trees(self._forest, examples.fingerprint) is not self._forest:
            raise ValueError(
                "warm_start needs the same X and y throughout in a quantile forest, whose trees "
                "all weigh the same training rows. Set warm_start=False to fit anew."
            )
        return super()._fit_examples(examples, grow)

    def _study(self, forest: Forest, examples: Examples) -> dict[str, Any]:
        values, targets = examples.training.values, examples.training.targets[:, 0]
        residents, order = find_residents(
            forest, values, targets, examples.sample_weight, self.n_jobs
        )
        return super()._study(forest, examples) | {
            "_targets_": residents.targets,
            "_weights_": residents.weights,
            "_leaves_": residents.leaves,
            "_strains_": measure_strains(forest, residents, order, examples.groups, self.n_jobs),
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
        strains = checked_array(state, "_strains_", "f8", targets.shape)
        check_range(strains[~np.isnan(strains)], "_strains_", -1, 2 * LARGEST_TARGET)
        if state["_weights_"] is not None:
            weights = checked_array(state, "_weights_", "f8", targets.shape)
            check_range(weights, "_weights_", 2.0**-SAFE_EXPONENT, 2)
        leaves = checked_array(state, "_leaves_", "u1 u2 u4", (len(sizes), len(targets)))
        require((leaves.max(axis=1) < sizes).all(), "a training row is in a leaf that is not there")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = False
        return tags
