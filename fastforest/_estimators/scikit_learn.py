"""The bases that make a model one of scikit-learn's estimators.

Importing them takes several times as long as the rest of the package. So each public class is a
shell over a model of the same name, which the command line loads on its own.
"""

from functools import lru_cache
from typing import Any

from sklearn.base import BaseEstimator, ClassifierMixin, MultiOutputMixin, RegressorMixin


class Estimator(BaseEstimator):
    @classmethod
    @lru_cache(maxsize=64)
    def _get_param_names(cls) -> list[str]:
        """Reading the signature anew took most of the time of `clone` and `set_params`."""
        return super()._get_param_names()

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags


class ClassifierEstimator(ClassifierMixin, MultiOutputMixin, Estimator):
    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


class RegressorEstimator(RegressorMixin, MultiOutputMixin, Estimator):
    pass
