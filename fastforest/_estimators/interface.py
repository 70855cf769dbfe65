"""How the rest of the package changes an estimator. To read one, see `_core/fitted.py`."""

from collections.abc import Mapping
from typing import Any, TypeVar

from fastforest._core.fitted import FittedForest, as_recipe
from fastforest._core.training.dataset import Dataset
from fastforest._core.training.recipe import Recipe
from fastforest._core.training.train import Executor
from fastforest._estimators.base import Model
from fastforest._estimators.ensemble import Ensemble
from fastforest._estimators.persistence import is_extra

AnyForest = TypeVar("AnyForest", bound=Ensemble)
AnyModel = TypeVar("AnyModel", bound=Model)


def forest_recipe(model: object, user: str) -> Recipe:
    """The recipe of what must be a forest, and not a single tree or another library's."""
    if not isinstance(model, Ensemble):
        kind = f"{type(model).__module__.partition('.')[0]}'s {type(model).__name__}"
        raise TypeError(f"{user} takes fastforest's forests, not {kind}.")
    return as_recipe(model)


def fit_dataset(
    model: AnyForest, dataset: Dataset, recipe: Recipe, executor: Executor
) -> AnyForest:
    """`fit`, for data that is read already. If it raises, the estimator is left as it was."""
    return model._fit_dataset(dataset, recipe, executor)


def set_fitted(
    model: AnyModel, fitted: FittedForest, extras: Mapping[str, Any] | None = None
) -> AnyModel:
    """Replaces the estimator's whole fit. `extras` are further fitted attributes."""
    return model._set_fitted(fitted, extras)


def fitted_extras(model: Model) -> dict[str, Any]:
    """The fitted attributes that the fitted forest does not imply."""
    return {name: value for name, value in vars(model).items() if is_extra(name, type(model))}
