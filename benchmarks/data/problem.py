"""A learning problem split into training and test rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Final, Literal

import numpy as np

Task = Literal["classification", "regression"]
CLASSIFICATION: Final = "classification"
REGRESSION: Final = "regression"
TRAINING_SHARE = 0.8


@dataclass(frozen=True)
class Problem:
    """Features are arrays, sparse matrices or pandas frames. Classes are numbered from 0."""

    task: Task
    X_train: Any
    y_train: np.ndarray
    X_test: Any
    y_test: np.ndarray
    sample_weight: np.ndarray | None = None

    @property
    def estimator_suffix(self) -> str:
        return "Classifier" if self.task == CLASSIFICATION else "Regressor"

    def score(self, predictions: np.ndarray) -> float:
        """Accuracy or R² on the test rows, by one formula for every library."""
        if self.task == CLASSIFICATION:
            return float(np.mean(predictions == self.y_test))
        squared_error = np.mean((predictions - self.y_test) ** 2, axis=0)
        return float(np.mean(1 - squared_error / self.y_test.var(axis=0)))

    def with_features(self, convert: Callable[[Any], Any]) -> "Problem":
        return replace(self, X_train=convert(self.X_train), X_test=convert(self.X_test))


def take_rows(features: Any, rows: slice | np.ndarray) -> Any:
    return getattr(features, "iloc", features)[rows]


def split_problem(
    features: Any, target: np.ndarray, task: Task, training_rows: int | None = None
) -> Problem:
    """Train on the first `training_rows` rows if given, else on a seeded, shuffled 80%."""
    if task == CLASSIFICATION:
        target = np.unique(target, return_inverse=True)[1]
    else:
        target = target.astype(np.float64)
    order = np.arange(len(target))
    if training_rows is None:
        # Unlike Generator's, RandomState's stream is the same in every NumPy version.
        np.random.RandomState(0).shuffle(order)
        training_rows = int(TRAINING_SHARE * len(order))
    train, test = order[:training_rows], order[training_rows:]
    return Problem(
        task, take_rows(features, train), target[train], take_rows(features, test), target[test]
    )


def as_float32(features: Any) -> np.ndarray:
    return np.ascontiguousarray(features, dtype=np.float32)


def fill_gaps(problem: Problem) -> Problem:
    """Put the training median in each gap, since oneDAL takes no NaN. The result is float32."""
    medians = np.zeros(problem.X_train.shape[1], dtype=np.float32)
    has_gaps = np.isnan(problem.X_train).any(axis=0) | np.isnan(problem.X_test).any(axis=0)
    for column in np.flatnonzero(has_gaps):
        values = problem.X_train[:, column]
        if not np.isnan(values).all():
            medians[column] = np.nanmedian(values)
    return problem.with_features(lambda X: as_float32(np.where(np.isnan(X), medians, X)))
