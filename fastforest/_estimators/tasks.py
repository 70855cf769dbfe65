"""Classification and regression: their targets, and the methods that scikit-learn asks of each."""

import warnings
from typing import Any, ClassVar

import numpy as np

from fastforest._core.fitted import HELD_VALUES, FittedForest
from fastforest._core.prediction.aggregation import predict
from fastforest._core.rules import RULES, Rule, check_parameter, one_of
from fastforest._core.targets import Classes, Numbers
from fastforest._core.threads import count_threads
from fastforest._core.trees.forest import Method
from fastforest._estimators.base import Model

MANY_CLASSES = 16
"""The probabilities of fewer take about the room of the table itself."""
METHODS: dict[str, dict[str, Method]] = {
    "voting": {"soft": "mean", "hard": "votes"},
    "aggregation": {"mean": "mean", "median": "median"},
}


def _is_plain_target(y: Any, predicted: np.ndarray, kinds: str) -> bool:
    """Whether y needs none of scikit-learn's checks, which cost as much as 25 small trees."""
    if type(y) is not np.ndarray or y.ndim != 1 or y.shape != predicted.shape:
        return False
    return y.dtype.kind in kinds and predicted.dtype.kind in kinds


class Supervised(Model):
    _method_parameter: ClassVar[str]
    criterion: str

    def _method(self) -> Method:
        """Read at each prediction, so that it can be changed on a fitted model."""
        parameter = self._method_parameter
        value = self.__dict__.get(parameter)
        if value is None and not self._is_ensemble:
            return "mean"
        if not (isinstance(value, str) and value in METHODS[parameter]):
            check_parameter(type(self).__name__, parameter, value, RULES[parameter])
        return METHODS[parameter][str(value)]

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each feature's share of the drop in impurity."""
        n_threads = count_threads(self.n_jobs)
        return self._derive("importances", lambda fit: fit.forest.importances(n_threads)).copy()


class Classifier(Supervised):
    _rules: ClassVar[dict[str, list[Rule]]] = {"criterion": [one_of("gini", "entropy", "log_loss")]}
    _method_parameter = "voting"

    def _ingredients(self) -> dict[str, Any]:
        return super()._ingredients() | {"target": Classes(warns_on_column=self._is_ensemble)}

    def predict(self, X: Any) -> np.ndarray:
        """Predicts each row's likeliest class. A tie goes to the first in `classes_`.

        Returns
        -------
        ndarray of shape (n_rows,) or (n_rows, n_outputs)
            The class labels.
        """
        fitted = self._fitted_forest()
        if fitted.outputs.width > MANY_CLASSES and self._can_skip_probabilities(fitted, X):
            return self.__fastforest_fitted__().predict(X)
        shares = self.predict_proba(X)
        if fitted is not self._fitted:  # refitted meanwhile, so the classes may not be theirs
            return self.__fastforest_fitted__().predict(X)
        return fitted.target.answers(np.hstack(shares) if type(shares) is list else shares)

    def _can_skip_probabilities(self, fitted: FittedForest, X: Any) -> bool:
        """Whether they are too many to hold at once, and no subclass has its own."""
        n_values = (getattr(X, "shape", ()) or (0,))[0] * fitted.outputs.width
        is_ours = getattr(self.predict_proba, "__module__", "").startswith("fastforest.")
        return n_values > HELD_VALUES and is_ours

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Measures the accuracy of `predict`.

        Returns
        -------
        float
            The share of rows that are predicted rightly, in all their outputs.
        """
        labels = self.predict(X)
        if sample_weight is None and _is_plain_target(y, labels, "iub"):
            return float(np.count_nonzero(labels == y) / len(y))
        from sklearn.metrics import accuracy_score

        return accuracy_score(y, labels, sample_weight=sample_weight)

    def predict_proba(self, X: Any) -> Any:
        """Predicts the probability of each class.

        Returns
        -------
        ndarray of shape (n_rows, n_classes), or list of them
            In the order of `classes_`. With several outputs, an array for each.
        """
        fitted, method = self._fitted_forest(), self._method()
        shares = predict(fitted.forest, fitted.table(X), method, self.n_jobs)
        if fitted.predictor.has_last_step:
            fitted.predictor.check_method(method)
            shares = fitted.predictor.last_step(shares)
        return shares if fitted.target.n_outputs == 1 else fitted.outputs.split(shares)

    def predict_log_proba(self, X: Any) -> Any:
        """Predicts the natural logarithm of each class's probability.

        Returns
        -------
        ndarray of shape (n_rows, n_classes), or list of them
            As from `predict_proba`, with -inf for a probability of 0.
        """
        shares = self.predict_proba(X)
        with np.errstate(divide="ignore"):
            return list(map(np.log, shares)) if isinstance(shares, list) else np.log(shares)


class Regressor(Supervised):
    _rules: ClassVar[dict[str, list[Rule]]] = {
        "criterion": [one_of("squared_error", "absolute_error", "poisson", "friedman_mse")]
    }
    _method_parameter = "aggregation"
    _target: ClassVar[type[Numbers]] = Numbers

    def _keep_parameters(self, arguments: dict[str, Any]) -> None:
        super()._keep_parameters(arguments)
        if isinstance(criterion := arguments.get("criterion"), str) and criterion == "friedman_mse":
            self.criterion = "squared_error"
            warnings.warn(
                "criterion='friedman_mse' is deprecated, as in scikit-learn. Use 'squared_error', "
                "which grows the same trees.",
                FutureWarning,
                stacklevel=3,
            )

    def _ingredients(self) -> dict[str, Any]:
        are_counts = self.criterion == "poisson"
        target = self._target(warns_on_column=self._is_ensemble, are_counts=are_counts)
        return super()._ingredients() | {"target": target}

    def predict(self, X: Any) -> Any:
        """One number a row, or rows x outputs."""
        fitted = self._fitted_forest()
        values = predict(fitted.forest, fitted.table(X), self._method(), self.n_jobs)
        return fitted.target.answers(values)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Measures the coefficient of determination of `predict`.

        Returns
        -------
        float
            R², averaged over the outputs: 1 if perfect, and 0 if no better than the mean of y.
        """
        values = self.predict(X)
        if sample_weight is None and _is_plain_target(y, values, "iuf"):
            with np.errstate(all="ignore"):
                residual, total = (
                    np.square(y - each).sum() for each in (values, y.mean(dtype=float))
                )
            if 0 < total < np.inf:
                return float(1 - residual / total)
        from sklearn.metrics import r2_score

        return r2_score(y, values, sample_weight=sample_weight)
