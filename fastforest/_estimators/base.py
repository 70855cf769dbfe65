"""What forests and single trees share: parameters in, a fitted forest held, attributes out."""

from collections.abc import Callable, Mapping
from dataclasses import fields, replace
from typing import Any, ClassVar, Self

import numpy as np

from fastforest._core.fitted import FittedForest
from fastforest._core.prediction.aggregation import each_leaf
from fastforest._core.prediction.paths import decision_paths
from fastforest._core.rules import RULES, Rule, check_parameter
from fastforest._core.training.parameters import Parameters
from fastforest._core.training.recipe import Recipe
from fastforest._core.trees.forest import Method
from fastforest._data import sparse
from fastforest._estimators.display import Displayed
from fastforest._estimators.other_tools.disguise import Disguised
from fastforest._estimators.persistence import Persistent

PARAMETER_NAMES = frozenset(field.name for field in fields(Parameters)) - {"method"}


class Model(Persistent, Displayed, Disguised):
    """A fit makes a `Recipe`, trains a `FittedForest`, and only then changes the estimator.

    The rest of the package sees a model through its two `__fastforest_*__` methods alone.
    A model needs no scikit-learn; `scikit_learn.py` has the bases that make it an estimator.
    """

    _rules: ClassVar[dict[str, list[Rule]]] = {}
    """Parameter rules that differ from the common ones; merged along the bases."""
    _recipe_class: ClassVar[type[Recipe]] = Recipe
    _is_ensemble: ClassVar[bool]
    _fitted: FittedForest
    _derived: dict[str, Any]
    """Worked out on demand, and never saved."""

    n_jobs: int | None
    random_state: Any

    def _keep_parameters(self, arguments: dict[str, Any]) -> None:
        """Takes a constructor's `locals()`."""
        self.__dict__.update((name, value) for name, value in arguments.items() if name != "self")

    def _check_parameters(self) -> None:
        rules = dict(RULES)
        for base in reversed(type(self).__mro__):
            rules |= vars(base).get("_rules", {})
        for name, value in vars(self).items():
            if name in rules:
                check_parameter(type(self).__name__, name, value, rules[name])

    def _ingredients(self) -> dict[str, Any]:
        """The arguments of the `Recipe`. Subclasses add the parts of their kind."""
        state = vars(self)
        given = {name: state[name] for name in PARAMETER_NAMES & state.keys()}
        return given | {"name": type(self).__name__, "is_ensemble": self._is_ensemble}

    def _recipe(self, method: Method = "mean") -> Recipe:
        return self._recipe_class(**self._ingredients(), method=method)

    def _method(self) -> Method:
        return "mean"

    def __fastforest_recipe__(self) -> Recipe:
        self._check_parameters()
        return self._recipe(self._method())

    def __fastforest_fitted__(self) -> FittedForest:
        fitted = self._fitted_forest()
        return replace(fitted, recipe=self._recipe(self._method()))

    def _fitted_forest(self) -> FittedForest:
        """Its recipe is that of the fit. A method takes it once, and so is safe from a refit."""
        try:
            return self._fitted
        except AttributeError:
            from sklearn.exceptions import NotFittedError

            raise NotFittedError(
                f"This {type(self).__name__} instance is not fitted yet. Call `fit` first."
            ) from None

    def _set_fitted(self, fitted: FittedForest, extras: Mapping[str, Any] | None = None) -> Self:
        """Replaces the whole fitted state in one step. `extras` are further fitted attributes."""
        fitted = fitted.without_unused_levels()
        schema, classes = fitted.schema, fitted.classes
        state: dict[str, Any] = {"_fitted": fitted, "n_features_in_": schema.n_columns}
        state["n_outputs_"] = fitted.target.n_outputs
        if schema.feature_names is not None:
            state["feature_names_in_"] = schema.feature_names
        if classes is not None and len(classes) == 1:
            state |= {"classes_": classes[0], "n_classes_": len(classes[0])}
        elif classes is not None:
            state |= {"classes_": classes, "n_classes_": list(map(len, classes))}
        state |= extras or {}
        # What a subclass has set on its way to `super().fit` is not the last fit's, and stays.
        kept = dict(vars(self))
        for name, value in kept.get("_derived", {}).get("from_fit", {}).items():
            if name.endswith("_") and name in kept and kept[name] is value:
                del kept[name]
        self.__dict__ = kept | state | {"_derived": {"from_fit": state}}
        return self

    def _derive(self, name: str, build: Callable[[FittedForest], Any]) -> Any:
        """`build(fitted)`, made once for each fit."""
        self._fitted_forest()
        state = vars(self)
        if name not in state["_derived"]:
            state["_derived"][name] = build(state["_fitted"])
        return state["_derived"][name]

    def __sklearn_is_fitted__(self) -> bool:
        return "_fitted" in self.__dict__

    def _node_ids(self, fitted: FittedForest, X: Any) -> np.ndarray:
        forest = fitted.forest
        return each_leaf(forest, forest.node_ids, fitted.table(X), self.n_jobs, dtype=np.intp).T

    def _paths(self, X: Any) -> "tuple[sparse.csr_matrix, np.ndarray]":
        fitted = self._fitted_forest()
        return decision_paths(fitted.forest, self._node_ids(fitted, X))

    @property
    def is_categorical_(self) -> np.ndarray | None:
        """A mask of the unordered category columns, or None if there are none."""
        n_codes = self._fitted_forest().forest.n_codes
        return n_codes > 0 if n_codes.any() else None
