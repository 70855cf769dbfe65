"""The causal forest."""

from typing import Any, ClassVar, NoReturn, Self

import numpy as np

from fastforest._core.fitted import FittedForest
from fastforest._core.prediction.aggregation import predict
from fastforest._core.rules import FEATURES, Rule, check_parameter, count_from, one_of, share_in
from fastforest._core.training.train import LocalExecutor
from fastforest._estimators.ensemble import Ensemble
from fastforest._kinds.causal import inference
from fastforest._kinds.causal.leaves import HonestLeaves
from fastforest._kinds.causal.predictor import EffectPredictor, half_sampler, slopes_and_errors
from fastforest._kinds.causal.recipe import CausalRecipe, Effects

POPULATIONS = [one_of("all", "treated", "controls", "overlap")]
COVERAGES = [share_in("(0, 1)")]


class CausalForest(Ensemble):
    _recipe_class = CausalRecipe
    _rules: ClassVar[dict[str, list[Rule]]] = {
        "min_samples_leaf": [count_from(1)],
        "max_features": [one_of("auto"), *FEATURES],
        "max_samples": [share_in("(0, 0.5]")],
    }
    warm_start = False
    oob_score = True

    def __init__(
        self,
        n_estimators: int = 1000,
        *,
        max_depth: int | None = None,
        min_samples_leaf: int = 5,
        max_features: float | str | None = "auto",
        max_samples: float = 0.5,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        categorical_features: Any = "from_dtype",
    ) -> None:
        self._keep_parameters(locals())

    def fit(
        self,
        X: Any,
        y: Any,
        *,
        treatment: Any = None,
        propensity: Any = None,
        sample_weight: Any = None,
        groups: Any = None,
    ) -> Self:
        """Centres the data and grows the trees. If it raises, the estimator is left as it was.

        Parameters
        ----------
        y : array-like of shape (n_rows,)
            The outcomes: numbers or booleans, with none missing.
        treatment : array-like of shape (n_rows,)
            Required: booleans or numbers. Effects are per unit of it. With two distinct values it
            is binary, and the rows with the higher one are the treated.
        propensity : float, array-like of shape (n_rows,) or None
            Each row's chance of being treated, where that is known as in an experiment; or the
            expected value of a continuous treatment. None estimates it from the features.
        groups : array-like of shape (n_rows,) or None
            A label for each row, shared by the rows of a cluster such as a school. Trees then draw
            whole groups, and all standard errors allow for them. With None, rows that repeat both
            their features and their treatment form groups, unless chance would explain that.

        Returns
        -------
        self
            The fitted forest.
        """
        recipe = self.__fastforest_recipe__()
        assert isinstance(recipe, CausalRecipe)
        dataset = recipe.read_study(X, y, treatment, propensity, sample_weight, groups)
        return self._fit_dataset(dataset, recipe, LocalExecutor(self.n_jobs))

    def predict(self, X: Any) -> np.ndarray:
        """Predicts the change in each row's outcome that one more unit of treatment brings.

        Returns
        -------
        ndarray of shape (n_rows,)
            NaN for a row whose leaf mates all had the same treatment.
        """
        fitted = self._fitted_forest()
        moments = predict(fitted.forest, fitted.table(X), "mean", self.n_jobs)
        return fitted.predictor.last_step(moments)[:, 0]

    def predict_interval(self, X: Any, coverage: float = 0.95) -> np.ndarray:
        """Gives a confidence interval for each row's effect.

        It allows for the noise in the data, but not for the smoothing over leaf mates.

        Parameters
        ----------
        coverage : float
            The confidence level.

        Returns
        -------
        ndarray of shape (n_rows, 2)
            The lower and upper ends.
        """
        fitted = self._fitted_forest()
        width = _interval_width(fitted, coverage)
        found = slopes_and_errors(fitted.forest, fitted.table(X), self.n_jobs)
        return _intervals(fitted, found, width)

    def oob_interval(self, coverage: float = 0.95) -> np.ndarray:
        """Gives the confidence intervals of `oob_prediction_`.

        Parameters
        ----------
        coverage : float
            The confidence level.

        Returns
        -------
        ndarray of shape (n_training_rows, 2)
            The lower and upper ends. NaN for a row that too few trees left out.
        """
        fitted = self._fitted_forest()
        return _intervals(fitted, _predictor(fitted).out_of_bag, _interval_width(fitted, coverage))

    def average_effect(
        self, subset: Any = None, *, population: str = "all", coverage: float = 0.95
    ) -> inference.AverageEffect:
        """Estimates the average effect on the training rows' population, doubly robustly.

        Parameters
        ----------
        subset : array-like of bool of shape (n_training_rows,) or None
            The rows to average over, or None for all. Choose them by their features, and not by
            their treatment, outcome or predicted effect.
        population : {"all", "treated", "controls", "overlap"}
            Whose effect it is. "overlap" weighs each row by the variance of its treatment, and
            stays precise where propensities are near 0 or 1.
        coverage : float
            The confidence level.

        Returns
        -------
        AverageEffect
            Its `estimate`, `standard_error`, `interval` and two-sided `p_value`.
        """
        fitted = self._fitted_forest()
        check_parameter("average_effect", "population", population, POPULATIONS)
        check_parameter("average_effect", "coverage", coverage, COVERAGES)
        sampler = half_sampler(fitted.forest)
        return inference.average_effect(_predictor(fitted), sampler, subset, population, coverage)

    def heterogeneity_test(self) -> inference.HeterogeneityTest:
        """Tests out of bag whether the effect varies with the features at all.

        Returns
        -------
        HeterogeneityTest
            The `slope` of the real effects on the predicted ones, its `standard_error`, and the
            one-sided `p_value` against a constant effect.
        """
        fitted = self._fitted_forest()
        return inference.heterogeneity_test(_predictor(fitted), half_sampler(fitted.forest))

    @property
    def oob_prediction_(self) -> np.ndarray:
        """Each training row's effect, from the trees that saw neither it nor its group.

        It is NaN if there are no such trees.
        """
        predictor = _predictor(self._fitted_forest())
        return predictor.study.effects(predictor.out_of_bag[:, 0])

    @property
    def oob_score_(self) -> float:
        """The share of a constant effect's squared error that `oob_prediction_` removes.

        It is small even for a good model, since it counts the outcome's noise. Use it to compare
        settings on the same data with the same `random_state`.
        """
        fitted = self._fitted_forest()
        return inference.r_score(_predictor(fitted), half_sampler(fitted.forest))

    @property
    def propensity_(self) -> np.ndarray:
        """Each training row's chance of being treated, or its expected continuous treatment."""
        return _predictor(self._fitted_forest()).study.expected.copy()

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each feature's share of the differences in effect that the held-back rows bear out.

        A feature that does not change the effect has about 0, however many values it has.
        """
        gains = np.maximum(_predictor(self._fitted_forest()).gains, 0)
        return gains / gains.sum() if gains.any() else gains

    @property
    def estimator(self) -> NoReturn:
        """It has none, and so no `estimators_` either."""
        raise AttributeError(
            f"The trees of a {type(self).__name__} are not estimators: their leaves hold moments, "
            "which give an effect only when they are averaged. Use apply or decision_path."
        )

    def _ingredients(self) -> dict[str, Any]:
        return super()._ingredients() | {"target": Effects(), "leaf_estimator": HonestLeaves()}


def _predictor(fitted: FittedForest) -> EffectPredictor:
    assert isinstance(fitted.predictor, EffectPredictor)
    return fitted.predictor


def _interval_width(fitted: FittedForest, coverage: float) -> float:
    """In standard errors on each side."""
    check_parameter("an interval", "coverage", coverage, COVERAGES)
    sampler = half_sampler(fitted.forest)
    if fitted.n_trees < 2 * sampler.trees_per_half:
        raise ValueError(
            f"Intervals need at least {2 * sampler.trees_per_half} trees, and this forest has "
            f"{fitted.n_trees}. Fit it with some hundreds."
        )
    return inference.quantile(coverage, sampler.n_units - 1)


def _intervals(fitted: FittedForest, found: np.ndarray, width: float) -> np.ndarray:
    return _predictor(fitted).study.effects(found[:, :1] + found[:, 1:] * [-width, width])
