"""Classification and regression: how targets are read, and what a leaf's values become."""

import warnings
from typing import Any, ClassVar

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin

from fastforest._core.prediction.aggregation import Method, predict
from fastforest._core.training.dataset import Dataset
from fastforest._data import class_weights, read_labels, read_targets
from fastforest._estimators.base import Model
from fastforest._estimators.parameters import RULES, Rule, check_parameter, one_of

METHODS: dict[str, dict[str, Method]] = {
    "voting": {"soft": "mean", "hard": "votes"},
    "aggregation": {"mean": "mean", "median": "median"},
}


def chosen_method(model: Model, parameter: str) -> Method:
    """Read at each prediction, so that it can be changed on a fitted model."""
    value = model.__dict__.get(parameter)
    if value is None and not model._is_ensemble:
        return "mean"
    if not (isinstance(value, str) and value in METHODS[parameter]):
        check_parameter(type(model).__name__, parameter, value, RULES[parameter])
    return METHODS[parameter][str(value)]


def labels_of(classes: list[np.ndarray], shares: list[np.ndarray]) -> np.ndarray:
    """Each row's likeliest class, for one output or several."""
    if len(classes) == 1:
        return classes[0].take(shares[0].argmax(-1))
    columns = [labels.take(part.argmax(-1)) for labels, part in zip(classes, shares, strict=True)]
    same_kind = len({labels.dtype.kind for labels in classes}) == 1
    return np.stack(columns, axis=-1, dtype=None if same_kind else object)


def _is_plain_target(y: Any, predicted: np.ndarray, kinds: str) -> bool:
    """Whether y needs none of scikit-learn's checks, which cost as much as 25 small trees."""
    if type(y) is not np.ndarray or y.ndim != 1 or y.shape != predicted.shape:
        return False
    return y.dtype.kind in kinds and predicted.dtype.kind in kinds


class Classifier(ClassifierMixin, Model):
    _rules: ClassVar[dict[str, list[Rule]]] = {"criterion": [one_of("gini", "entropy", "log_loss")]}
    _classes: list[np.ndarray]
    class_weight: Any

    def _method(self) -> Method:
        return chosen_method(self, "voting")

    def _read_targets(self, y: Any, count: int) -> tuple[list[np.ndarray] | None, np.ndarray]:
        return read_labels(y, count, warn_on_column=self._is_ensemble)

    def _row_weights(self, dataset: Dataset) -> np.ndarray | None:
        weights = dataset.sample_weight
        class_weight = "balanced" if isinstance(self.class_weight, str) else self.class_weight
        assert dataset.classes is not None
        factors = class_weights(class_weight, dataset.classes, dataset.encoded.targets, weights)
        if factors is None or weights is None:
            return weights if factors is None else factors
        return weights * factors

    def predict(self, X: Any) -> np.ndarray:
        """The likeliest class of each row; a tie goes to the first in `classes_`."""
        state, shares = self.__dict__, self.predict_proba(X)
        if state is not self.__dict__:  # refitted meanwhile, so the classes may not be theirs
            model = self._snapshot()
            state, shares = model.__dict__, model.predict_proba(X)
        classes = state["_classes"]
        return labels_of(classes, [shares] if len(classes) == 1 else shares)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Accuracy."""
        labels = self.predict(X)
        if sample_weight is None and _is_plain_target(y, labels, "iub"):
            return float(np.count_nonzero(labels == y) / len(y))
        from sklearn.metrics import accuracy_score

        return accuracy_score(y, labels, sample_weight=sample_weight)

    def predict_proba(self, X: Any) -> Any:
        """Rows x classes, or a list of them for several outputs."""
        state = self.__dict__
        table, forest = self._table(X, state), state["_forest"]
        shares = predict(forest, table, self._method(), self.n_jobs)
        return shares if len(state["_classes"]) == 1 else forest.outputs.split(shares)

    def predict_log_proba(self, X: Any) -> Any:
        """The natural logarithm of `predict_proba`."""
        shares = self.predict_proba(X)
        with np.errstate(divide="ignore"):
            return list(map(np.log, shares)) if isinstance(shares, list) else np.log(shares)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


def drop_lone_output(values: np.ndarray) -> np.ndarray:
    return values[..., 0] if values.shape[-1] == 1 else values


class Regressor(RegressorMixin, Model):
    _rules: ClassVar[dict[str, list[Rule]]] = {
        "criterion": [one_of("squared_error", "absolute_error", "poisson", "friedman_mse")]
    }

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

    def _method(self) -> Method:
        return chosen_method(self, "aggregation")

    def _read_targets(self, y: Any, count: int) -> tuple[list[np.ndarray] | None, np.ndarray]:
        targets = read_targets(y, count, warn_on_column=self._is_ensemble)
        if self.criterion == "poisson" and targets.min() < 0:
            raise ValueError(
                f"criterion='poisson' needs counts, but y has the negative value {targets.min():g}."
            )
        if self.criterion == "poisson" and not targets.any():
            raise ValueError("criterion='poisson' needs a positive count, but y is all zero.")
        return None, targets

    def predict(self, X: Any) -> Any:
        """One number a row, or rows x outputs."""
        state = self.__dict__
        table = self._table(X, state)
        return drop_lone_output(predict(state["_forest"], table, self._method(), self.n_jobs))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R², averaged over the outputs."""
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
