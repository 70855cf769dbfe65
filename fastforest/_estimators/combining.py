"""What forests can say that one tree cannot: votes, each tree's answer, and their spread."""

from typing import Any

import numpy as np

from fastforest._estimators.ensemble import Ensemble
from fastforest._estimators.tasks import Classifier, Regressor, drop_lone_output, labels_of
from fastforest._estimators.trees import DecisionTreeClassifier, DecisionTreeRegressor
from fastforest._forest.aggregation import each_value, predict, reduce_values, spread, sum_values


class ForestClassifier(Classifier, Ensemble):
    _member = DecisionTreeClassifier

    def predict_votes(self, X: Any) -> Any:
        """Rows x classes: how many trees vote for each. A list of them for several outputs."""
        table, forest = self._table(X), self._forest
        votes = sum_values(forest, forest.votes, table, self.n_jobs).astype(np.int64)
        return votes if len(self._classes) == 1 else forest.outputs.split(votes)

    def predict_trees(self, X: Any) -> np.ndarray:
        """Rows x trees (x outputs, if several): the class that each tree votes for."""
        table, forest = self._table(X), self._forest
        trees = (forest.subset([index]) for index in range(len(forest.trees)))
        shares = (forest.outputs.split(predict(tree, table, "mean", self.n_jobs)) for tree in trees)
        return np.stack([labels_of(self._classes, each) for each in shares], axis=1)


class ForestRegressor(Regressor, Ensemble):
    _member = DecisionTreeRegressor

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """The trees' mean or median; with `return_std`, also their standard deviation."""
        table, forest = self._table(X), self._forest
        values = drop_lone_output(predict(forest, table, self._method(), self.n_jobs))
        if not return_std:
            return values
        return values, drop_lone_output(reduce_values(forest, table, self.n_jobs, spread))

    def predict_trees(self, X: Any) -> np.ndarray:
        """Rows x trees (x outputs, if several): each tree's prediction."""
        table = self._table(X)
        return drop_lone_output(each_value(self._forest, table, self.n_jobs))
