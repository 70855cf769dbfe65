"""Random forests with exact splits at histogram speed."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

import fastforest._kernels  # noqa: F401  (first, so that an unbuilt checkout says so)
from fastforest._estimators.forests import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from fastforest._estimators.trees import DecisionTreeClassifier, DecisionTreeRegressor

if TYPE_CHECKING:
    from fastforest._estimators.imputation import ForestImputer
    from fastforest._estimators.quantile import QuantileForestRegressor
    from fastforest._merging import merge
    from fastforest._model_file import load
    from fastforest._tuning import tune

__version__ = "0.1.0"

_ON_DEMAND = {
    "ForestImputer": "_estimators.imputation",
    "QuantileForestRegressor": "_estimators.quantile",
    "load": "_model_file",
    "merge": "_merging",
    "tune": "_tuning",
}


def __getattr__(name: str) -> Any:
    if name in _ON_DEMAND:
        return getattr(import_module(f"{__name__}.{_ON_DEMAND[name]}"), name)
    if name in ("dask", "explain", "export", "plot"):
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


__all__ = [
    "DecisionTreeClassifier",
    "DecisionTreeRegressor",
    "ExtraTreesClassifier",
    "ExtraTreesRegressor",
    "ForestImputer",
    "QuantileForestRegressor",
    "RandomForestClassifier",
    "RandomForestRegressor",
    "load",
    "merge",
    "tune",
]
