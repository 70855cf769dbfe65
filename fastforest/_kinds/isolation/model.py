"""The isolation forest's parameters and methods."""

import warnings
from dataclasses import replace
from numbers import Real
from typing import Any, ClassVar

import numpy as np

from fastforest._core.fitted import FittedForest
from fastforest._core.prediction.aggregation import kernel_table, predict
from fastforest._core.rules import Rule, count_from, is_int, one_of, share_in
from fastforest._core.training.dataset import Dataset
from fastforest._core.training.train import Executor
from fastforest._estimators.single_tree import SingleTree
from fastforest._estimators.unsupervised_forests import UnsupervisedForest
from fastforest._kinds.isolation.path_lengths import PathLengths
from fastforest._kinds.isolation.recipe import (
    USUAL_OFFSET,
    Anomalies,
    IsolationDataset,
    IsolationRecipe,
    count_samples,
    depth_limit,
)
from fastforest._storage.checks import require, whole_number


class IsolationForest(UnsupervisedForest):
    _recipe_class = IsolationRecipe
    _scikit_learn_class = "ensemble.IsolationForest"
    _rules: ClassVar[dict[str, list[Rule]]] = {
        "max_samples": [one_of("auto"), count_from(1), share_in("(0, 1]")],
        "contamination": [one_of("auto"), share_in("(0, 0.5]")],
        "max_features": [count_from(1), share_in("(0, 1]")],
    }
    max_samples: Any
    contamination: Any
    max_features: float
    bootstrap: bool
    offset_: float
    max_samples_: int

    def __init__(
        self,
        *,
        n_estimators: int = 100,
        max_samples: float | str = "auto",
        contamination: float | str = "auto",
        max_features: float = 1.0,
        bootstrap: bool = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        warm_start: bool = False,
        categorical_features: Any = "from_dtype",
    ) -> None:
        self._keep_parameters(locals())

    def score_samples(self, X: Any) -> np.ndarray:
        """Scores how ordinary each row is.

        Returns
        -------
        ndarray of shape (n_rows,)
            From -1, the most unusual, to 0. An average row has about -0.5.
        """
        fitted = self._fitted_forest()
        lengths = predict(fitted.forest, fitted.table(X), "mean", self.n_jobs)
        return fitted.predictor.last_step(lengths)[:, 0]

    def decision_function(self, X: Any) -> np.ndarray:
        """Scores each row so that outliers are negative.

        Returns
        -------
        ndarray of shape (n_rows,)
            `score_samples(X) - offset_`.
        """
        state, scores = vars(self), self.score_samples(X)
        if state is not vars(self):  # refitted meanwhile, so the offset may not be theirs
            return self.decision_function(X)
        return scores - state["offset_"]

    def predict(self, X: Any) -> np.ndarray:
        """Says which rows are outliers.

        Returns
        -------
        ndarray of shape (n_rows,)
            -1 for an outlier, and 1 for any other row.
        """
        return np.where(self.decision_function(X) < 0, -1, 1)

    @property
    def estimator(self) -> SingleTree:
        """An unfitted tree with this forest's parameters."""
        member = super().estimator
        if "max_samples_" in vars(self):
            vars(member).update(max_depth=depth_limit(self.max_samples_))
        return member

    @property
    def estimators_features_(self) -> list[np.ndarray]:
        """The columns to pass to each of `estimators_`: all, as each tree knows its own."""
        return [np.arange(self._fitted_forest().schema.n_columns)] * len(self)

    def _ingredients(self) -> dict[str, Any]:
        return super()._ingredients() | {
            "target": Anomalies(),
            "leaf_estimator": PathLengths(),
            "max_features_per_tree": self.max_features,
            "bootstrap": True,
            "replace": self.bootstrap,
        }

    def __fastforest_fitted__(self) -> FittedForest:
        fitted = super().__fastforest_fitted__()
        return replace(fitted, target=Anomalies(n_outputs=1, offset=float(self.offset_)))

    def _check_dataset(self, dataset: Dataset) -> None:
        n_samples = count_samples(self.max_samples, dataset)
        if is_int(self.max_samples) and self.max_samples > n_samples:
            warnings.warn(
                f"max_samples={self.max_samples} is more than the {n_samples:,} rows, so "
                "max_samples will be set to n_samples for estimation.",
                stacklevel=5,
            )

    def _has_measured(self) -> bool:
        return False  # `contamination` may have changed

    def _measure(
        self, fitted: FittedForest, dataset: Dataset, executor: Executor
    ) -> dict[str, Any]:
        assert isinstance(dataset, IsolationDataset)
        offset = USUAL_OFFSET
        if not isinstance(self.contamination, str):
            scores, weights = fitted.values(kernel_table(dataset.rows))[:, 0], dataset.sample_weight
            method: Any = "linear" if weights is None else "inverted_cdf"
            offset = float(np.quantile(scores, self.contamination, method=method, weights=weights))
        return {"offset_": offset, "max_samples_": fitted.forest.bags[-1].sampler.n_draws}

    def _check_restored(self) -> None:
        super()._check_restored()
        require(isinstance(self.offset_, Real), "offset_ is not a number")
        whole_number(self.max_samples_, "max_samples_", 1, 2**31)
