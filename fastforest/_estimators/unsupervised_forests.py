"""Forests without a target, whose trees cut one random feature at random."""

from typing import Any, Self

from fastforest._estimators.ensemble import Ensemble


class UnsupervisedForest(Ensemble):
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Grows the trees. If it raises, the estimator is left as it was.

        Parameters
        ----------
        y : ignored
            It is there for pipelines.

        Returns
        -------
        self
            The fitted estimator.
        """
        return self._fit(X, None, sample_weight)

    def _ingredients(self) -> dict[str, Any]:
        return super()._ingredients() | {"splitter": "random", "max_features": 1}
