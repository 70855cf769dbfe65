"""The random survival forest."""

from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np

from fastforest._core.docstrings import documented
from fastforest._core.fitted import FittedForest
from fastforest._core.importance.permutation import Permuter
from fastforest._core.prediction.aggregation import predict
from fastforest._core.rules import BOOL, Rule
from fastforest._core.sampling.in_bag import InBag
from fastforest._core.training.dataset import Dataset
from fastforest._core.training.parameters import Scoring
from fastforest._core.training.train import Executor
from fastforest._core.trees.forest import Method
from fastforest._data import read_weights
from fastforest._estimators.supervised_forests import MEASURED, SupervisedForest
from fastforest._kinds.survival.curves import (
    StepFunction,
    predict_curves,
    predict_medians,
    predictor_of,
    read_times,
)
from fastforest._kinds.survival.outcomes import Outcomes, concordance, read_outcomes
from fastforest._kinds.survival.parts import LeafHazards
from fastforest._kinds.survival.recipe import SurvivalRecipe, distinct_times

OUTCOMES = """
Parameters
----------
y : structured array or frame of shape (n_rows,) or (n_rows, 2)
    Two fields or columns, in either order: the event, which is True or 1 if it was seen and False
    or 0 if the row is censored; and the time of either, a number of at least 0.
"""

CURVES = """
Parameters
----------
return_array : bool
    Whether to give one array, at `unique_times_`, in place of a step function for each row.
times : float, sequence of float or None
    The times to give an array at, in any order. That takes far less time and memory than all of
    `unique_times_`. After the last of those, a curve keeps its last value.
"""


class RandomSurvivalForest(SupervisedForest):
    _recipe_class = SurvivalRecipe
    _scikit_learn_class = "ensemble.RandomForestRegressor"
    _rules: ClassVar[dict[str, list[Rule]]] = {
        "low_memory": [BOOL],
        "oob_score": [BOOL, (callable, "a function of (y, risks)")],
    }
    criterion = "logrank"  # shap asks every forest for one
    low_memory: bool

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        max_depth: int | None = None,
        min_samples_split: float = 6,
        min_samples_leaf: float = 3,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = "sqrt",
        max_leaf_nodes: int | None = None,
        bootstrap: bool = True,
        oob_score: Scoring = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        warm_start: bool = False,
        max_samples: float | None = None,
        low_memory: bool = False,
        categorical_features: Any = "from_dtype",
        replace: bool = True,
        max_features_per_tree: float | str | None = None,
        importance: str = "impurity",
    ) -> None:
        self._keep_parameters(locals())

    @documented(OUTCOMES)
    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Grows the trees. If it raises, the estimator is left as it was.

        Returns
        -------
        self
            The fitted forest.
        """
        return self._fit(X, y, sample_weight, groups)

    def predict(self, X: Any) -> np.ndarray:
        """Predicts each row's risk: its cumulative hazard, summed over the training event times.

        Returns
        -------
        ndarray of shape (n_rows,)
            Higher for an earlier event. Risks rank the rows of one model, and have no unit.
        """
        fitted = self._fitted_forest()
        return predict(fitted.forest, fitted.table(X), "mean", self.n_jobs)[:, 0]

    @documented(CURVES)
    def predict_survival_function(
        self, X: Any, return_array: bool = False, *, times: Any = None
    ) -> np.ndarray:
        """Predicts the chance of no event up to each time: the mean of the leaves' Kaplan-Meier.

        Returns
        -------
        ndarray of shape (n_rows,) or (n_rows, n_times)
            A function for each row, with the times in its `x` and the values in its `y`. With
            `return_array` or `times`, the values; a single time gives the shape (n_rows,).
        """
        return self._curves(X, return_array, times, of_survival=True)

    @documented(CURVES)
    def predict_cumulative_hazard_function(
        self, X: Any, return_array: bool = False, *, times: Any = None
    ) -> np.ndarray:
        """Predicts the cumulative hazard at each time: the mean of the leaves' Nelson-Aalen.

        Returns
        -------
        ndarray of shape (n_rows,) or (n_rows, n_times)
            As from `predict_survival_function`.
        """
        return self._curves(X, return_array, times, of_survival=False)

    def predict_median_time(self, X: Any) -> np.ndarray:
        """Predicts the median survival time: the first at which survival is a half or less.

        Returns
        -------
        ndarray of shape (n_rows,)
            Infinity for a row whose curve is still above a half at the last training time.
        """
        fitted = self._fitted_forest()
        return predict_medians(fitted, fitted.table(X), self.n_jobs)

    @documented(OUTCOMES)
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Measures Harrell's concordance index of the risks.

        A pair of rows is comparable if one has an event that the other is known to outlive. Its
        weight is the product of theirs.

        Returns
        -------
        float
            The share of those pairs in which the first has the higher risk. Equal risks count half.
        """
        risks = self.predict(X)
        weights = read_weights(sample_weight, len(risks))
        index = concordance(*read_outcomes(y, len(risks)), risks, weights)
        if np.isnan(index):
            raise ValueError(
                "Concordance needs an event that another row outlives, and y has none. Score "
                "more rows."
            )
        return index

    @property
    def unique_times_(self) -> np.ndarray:
        """The distinct times of the training rows, events and censored alike, ascending."""
        return predictor_of(self._fitted_forest()).times

    @property
    def is_event_time_(self) -> np.ndarray:
        """Marks the times of `unique_times_` that have an event."""
        return predictor_of(self._fitted_forest()).is_event_time

    def _curves(self, X: Any, return_array: bool, times: Any, of_survival: bool) -> np.ndarray:
        fitted = self._fitted_forest()
        if not isinstance(return_array, int | np.bool_):
            raise ValueError(
                f"return_array must be a bool. Got {return_array!r}. Pass times as `times=`."
            )
        grid = predictor_of(fitted).times if times is None else read_times(times)
        values = predict_curves(fitted, fitted.table(X), grid.ravel(), of_survival, self.n_jobs)
        if return_array or times is not None:
            return values if grid.ndim else values[:, 0]
        return np.fromiter((StepFunction(grid, row) for row in values), object, len(values))

    def _method(self) -> Method:
        return "mean"

    def _ingredients(self) -> dict[str, Any]:
        earlier = predictor_of(self._fitted) if self._continues() else None
        leaf_estimator = LeafHazards(not self.low_memory, earlier)
        return super()._ingredients() | {"target": Outcomes(), "leaf_estimator": leaf_estimator}

    def _check_dataset(self, dataset: Dataset) -> None:
        super()._check_dataset(dataset)
        if not self._continues():
            return
        kept = predictor_of(self._fitted)
        if not all(map(np.array_equal, distinct_times(dataset), (kept.times, kept.is_event_time))):
            raise ValueError(
                "warm_start needs the same times and event times throughout in a survival forest, "
                "whose risks are sums over them. Set warm_start=False to fit anew."
            )
        if kept.steps is None and not self.low_memory:
            raise ValueError(
                "warm_start cannot give curves to the trees that were grown with low_memory=True. "
                "Set warm_start=False to fit anew."
            )

    def _measure(
        self, fitted: FittedForest, dataset: Dataset, executor: Executor
    ) -> dict[str, Any]:
        if self._measured_importance() != "permutation":
            return super()._measure(fitted, dataset, executor)
        from fastforest.explain._score_drops import score_drops

        # The base class would measure a rise in squared error, which a risk does not have.
        plain = replace(fitted, recipe=replace(fitted.recipe, importance="impurity"))
        attributes = super()._measure(plain, dataset, executor)
        own, encoded = fitted.forest.grown_on(dataset.fingerprint), dataset.encoded
        in_bag = InBag(own.bags, fitted.n_threads)
        permuter = Permuter(own, encoded.values, in_bag, "mean", fitted.n_jobs)
        drops, _ = score_drops(
            fitted, permuter, encoded.values, encoded.targets, dataset.sample_weight, True
        )
        return attributes | {MEASURED["permutation"]: drops}
