"""What forests can say that one tree cannot: votes, each tree's answer, and their spread."""

from typing import Any, ClassVar

import numpy as np

from fastforest._core.prediction.aggregation import (
    each_leaf,
    each_value,
    predict,
    reduce_values,
    spread,
    sum_values,
)
from fastforest._estimators.ensemble import Ensemble
from fastforest._estimators.parameters import SAMPLES, SAMPLES_BY_CLASS, Rule
from fastforest._estimators.tasks import Classifier, Regressor, drop_lone_output, labels_of
from fastforest._estimators.trees import DecisionTreeClassifier, DecisionTreeRegressor


class ForestClassifier(Classifier, Ensemble):
    _member = DecisionTreeClassifier
    _rules: ClassVar[dict[str, list[Rule]]] = {"max_samples": [*SAMPLES, *SAMPLES_BY_CLASS]}

    def predict_votes(self, X: Any) -> Any:
        """Rows x classes: how many trees vote for each. A list of them for several outputs."""
        model = self._snapshot()
        table, forest = model._table(X), model._forest
        votes = sum_values(forest, forest.votes, table, model.n_jobs).astype(np.int64)
        return votes if len(model._classes) == 1 else forest.outputs.split(votes)

    def predict_trees(self, X: Any) -> np.ndarray:
        """Rows x trees (x outputs, if several): the class that each tree votes for."""
        model = self._snapshot()
        table, forest = model._table(X), model._forest
        if len(model._classes) == 1:
            return model._classes[0].take(each_leaf(forest, forest.votes, table, model.n_jobs)).T
        shares = forest.outputs.split(each_value(forest, table, model.n_jobs))
        return labels_of(model._classes, shares)


class ForestRegressor(Regressor, Ensemble):
    _member = DecisionTreeRegressor

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """The trees' mean or median; with `return_std`, also their standard deviation."""
        state = self.__dict__
        table, forest = self._table(X, state), state["_forest"]
        values = drop_lone_output(predict(forest, table, self._method(), self.n_jobs))
        if not return_std:
            return values
        return values, drop_lone_output(reduce_values(forest, table, self.n_jobs, spread))

    def predict_trees(self, X: Any) -> np.ndarray:
        """Rows x trees (x outputs, if several): each tree's prediction."""
        model = self._snapshot()
        table = model._table(X)
        return drop_lone_output(each_value(model._forest, table, model.n_jobs))
