"""Estimators for scikit-learn's scorers to call, whose predictions are already made."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from fastforest._core.targets import Classes, Target


class Predicted(RegressorMixin, BaseEstimator):
    """Lets a scorer ask for predictions that are already made: its X is the answer."""

    def __init__(self, target: Target) -> None:
        self.target = target

    def predict(self, values: np.ndarray) -> np.ndarray:
        return self.target.answers(values)


class Classified(ClassifierMixin, BaseEstimator):
    def __init__(self, target: Classes) -> None:
        assert target.classes is not None
        self.target = target
        self.classes_ = target.classes[0] if target.n_outputs == 1 else target.classes

    def predict(self, values: np.ndarray) -> np.ndarray:
        return self.target.answers(values)

    def predict_proba(self, values: np.ndarray) -> Any:
        return self.target.probabilities(values)
