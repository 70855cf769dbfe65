"""Forests with a target: what they measure out of bag, and what they say that one tree cannot."""

from typing import Any, ClassVar, Self

import numpy as np

from fastforest._core.fitted import FittedForest
from fastforest._core.importance.corrected import corrected_importances
from fastforest._core.prediction.aggregation import (
    each_leaf,
    each_value,
    predict,
    reduce_values,
    spread,
    sum_values,
)
from fastforest._core.rules import SAMPLES, SAMPLES_BY_CLASS, Rule
from fastforest._core.training.dataset import Dataset
from fastforest._core.training.parameters import Scoring
from fastforest._core.training.train import Executor
from fastforest._estimators.calibration import Calibrator, ClassShares
from fastforest._estimators.ensemble import Ensemble
from fastforest._estimators.out_of_bag import out_of_bag_attributes
from fastforest._estimators.tasks import Classifier, Regressor, Supervised
from fastforest._scoring.scores import check_scoring
from fastforest._storage.checks import checked_array

MEASURED = {"permutation": "_permutation_importances_", "corrected": "_corrected_importances_"}
"""The kinds of importance that are measured during fit, and the attributes that hold them."""


class SupervisedForest(Supervised, Ensemble):
    # With metadata routing on, groups meant for a splitter are not an error here.
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": False}

    bootstrap: bool
    replace: bool
    max_samples: Any
    oob_score: Scoring

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Grows the trees. If it raises, the estimator is left as it was.

        Returns
        -------
        self
            The fitted forest.
        """
        return self._fit(X, y, sample_weight, groups)

    def _measured_importance(self) -> str | None:
        """The `importance` parameter, if that kind is measured during fit."""
        kind = vars(self).get("importance")
        return kind if isinstance(kind, str) and kind in MEASURED else None

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if self.bootstrap:
            return
        if self.max_samples is not None:
            raise ValueError(
                f"max_samples={self.max_samples!r} says how many rows are drawn, but "
                "bootstrap=False draws none. Set bootstrap=True."
            )
        if self.oob_score:
            raise ValueError(
                "oob_score needs rows that are out of bag, but bootstrap=False leaves out none. "
                "Set bootstrap=True."
            )
        if self._measured_importance() == "permutation":
            raise ValueError(
                "importance='permutation' is measured on the rows that each tree left out, but "
                "bootstrap=False leaves out none. Set bootstrap=True."
            )
        if not self.replace:
            raise ValueError(
                "replace=False says how rows are drawn, but bootstrap=False draws none. "
                "Set bootstrap=True."
            )

    def _check_dataset(self, dataset: Dataset) -> None:
        if dataset.groups is not None and not self.bootstrap:
            raise ValueError("groups go in or out of bags, but bootstrap=False has none.")
        if self.oob_score:
            check_scoring(self.oob_score, dataset.target)

    def _measure(
        self, fitted: FittedForest, dataset: Dataset, executor: Executor
    ) -> dict[str, Any]:
        attributes, importance = {}, self._measured_importance()
        if self.oob_score or importance == "permutation":
            attributes = out_of_bag_attributes(fitted, dataset, executor)
        if importance == "corrected":
            bags = fitted.forest.grown_on(dataset.fingerprint).bags or fitted.forest.bags
            spec = fitted.recipe.spec(dataset, [bag.seed for bag in bags])
            attributes[MEASURED[importance]] = corrected_importances(
                dataset.encoded, spec, fitted.n_threads
            )
        return attributes

    def _has_measured(self) -> bool:
        wanted = ["oob_score_"] if self.oob_score else []
        if kind := self._measured_importance():
            wanted.append(MEASURED[kind])
        return all(name in vars(self) for name in wanted)

    def _check_restored(self) -> None:
        super()._check_restored()
        for name in vars(self).keys() & MEASURED.values():
            checked_array(self.__dict__, name, "f8", (self._fitted.schema.n_columns,))

    @property
    def feature_importances_(self) -> np.ndarray:
        """How much each feature matters, by the measure that `importance` names.

        A negative measure is given as 0.
        """
        if (kind := self._measured_importance()) is None:
            return super().feature_importances_
        self._fitted_forest()
        if (importances := vars(self).get(MEASURED[kind])) is None:
            raise AttributeError(
                f"These trees have no {kind} importances, which are measured during fit. "
                "Fit again, or set importance='impurity'."
            )
        # SelectFromModel and RFE rank by magnitude, and would keep a feature that does harm.
        return np.maximum(importances, 0)

    def predict_trees(self, X: Any) -> np.ndarray:
        """Gives each tree's own prediction.

        Returns
        -------
        ndarray of shape (n_rows, n_estimators) or (n_rows, n_estimators, n_outputs)
            Class labels or numbers.
        """
        fitted = self._fitted_forest()
        forest, table, classes = fitted.forest, fitted.table(X), fitted.classes
        if classes is not None and len(classes) == 1:
            return classes[0].take(each_leaf(forest, forest.votes, table, self.n_jobs)).T
        return fitted.target.answers(each_value(forest, table, self.n_jobs))


class ForestClassifier(Classifier, SupervisedForest):
    _member_name = "DecisionTreeClassifier"
    _scikit_learn_class = "ensemble.RandomForestClassifier"
    _rules: ClassVar[dict[str, list[Rule]]] = {"max_samples": [*SAMPLES, *SAMPLES_BY_CLASS]}

    calibrate: bool

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if self.calibrate and not self.bootstrap:
            raise ValueError(
                "calibrate=True is fitted on the rows that each tree left out, but "
                "bootstrap=False leaves out none. Set bootstrap=True."
            )

    def _ingredients(self) -> dict[str, Any]:
        leaves = Calibrator(self._method()) if self.calibrate else ClassShares()
        return super()._ingredients() | {"leaf_estimator": leaves}

    def predict_votes(self, X: Any) -> Any:
        """Counts the trees that vote for each class.

        Returns
        -------
        ndarray of int of shape (n_rows, n_classes), or list of them
            In the order of `classes_`. With several outputs, an array for each.
        """
        fitted = self._fitted_forest()
        forest = fitted.forest
        votes = sum_values(forest, forest.votes, fitted.table(X), self.n_jobs).astype(np.int64)
        return votes if fitted.target.n_outputs == 1 else forest.outputs.split(votes)


class ForestRegressor(Regressor, SupervisedForest):
    _scikit_learn_class = "ensemble.RandomForestRegressor"

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """Predicts the mean or median of the trees, as `aggregation` says.

        Parameters
        ----------
        return_std : bool
            Whether to return the trees' standard deviation too.

        Returns
        -------
        y : ndarray of shape (n_rows,) or (n_rows, n_outputs)
            The predictions.
        std : ndarray of the same shape
            Only with `return_std`. It is the spread of the trees, and not a prediction interval.
        """
        fitted = self._fitted_forest()
        forest, table, answers = fitted.forest, fitted.table(X), fitted.target.answers
        values = answers(predict(forest, table, self._method(), self.n_jobs))
        if not return_std:
            return values
        return values, answers(reduce_values(forest, table, self.n_jobs, spread))
