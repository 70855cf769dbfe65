"""Saving and pickling. Both carry the fit in the same versioned form, and check it on return."""

import inspect
import os
import warnings
from collections.abc import Callable
from functools import cache
from typing import Any

from fastforest._core.fitted import FittedForest
from fastforest._core.training.recipe import Recipe
from fastforest._storage.checks import FORMAT_VERSION, check_version, reporting_damage, require
from fastforest._storage.container import Pieces
from fastforest._storage.document import write_document
from fastforest._storage.fitted import decode_fitted, encode_fitted

FIT_NAMES = frozenset({"_fitted", "_derived"})
IMPLIED_NAMES = frozenset(
    {"n_features_in_", "n_outputs_", "feature_names_in_", "classes_", "n_classes_"}
)
"""The fitted attributes that `Model._set_fitted` works out from the fit."""


class Persistent:
    _set_fitted: Callable[..., Any]
    _fitted_forest: Callable[[], FittedForest]
    _recipe: Callable[..., Recipe]
    _check_parameters: Callable[..., None]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the fitted model to one file, which `fastforest.load` reads.

        The file holds no code, so a subclass is saved as its fastforest base and a callable
        `oob_score` as True, each with a warning.

        Parameters
        ----------
        path : str or path-like
            The file to write. One that exists is replaced whole or not at all.
        """
        self._fitted_forest()
        self._check_parameters()
        kind, attributes = library_class(type(self)), vars(self)  # a refit would swap the dict
        defaults = default_parameters(kind)
        parameters = {name: attributes.get(name, default) for name, default in defaults.items()}
        if kind is not type(self):
            warnings.warn(
                f"A model file holds no code, so this {type(self).__name__} will load as a "
                f"{kind.__name__}. Pickle it to keep the subclass.",
                stacklevel=2,
            )
        if callable(parameters.get("oob_score")):
            parameters["oob_score"] = True
            warnings.warn(
                "A model file holds no code, so the callable oob_score is saved as True. "
                "oob_score_ keeps its value; set the parameter again before refitting.",
                stacklevel=2,
            )
        extras = {name: value for name, value in attributes.items() if is_extra(name, kind)}
        document = {"estimator": kind.__name__, "parameters": parameters, "extras": extras}
        write_document(path, document | encode_fitted(attributes["_fitted"]))

    def _restore(self, state: dict[str, Any], extras: dict[str, Any], version: int) -> None:
        self._set_fitted(decode_fitted(state, extras, version, self._recipe()), extras)
        self._check_restored()

    def _check_restored(self) -> None:
        """Checks the extras that came from a file or a pickle."""

    def __getstate__(self) -> dict[str, Any]:
        state, fit = vars(self), None
        attributes = {name: value for name, value in state.items() if name not in FIT_NAMES}
        if "_fitted" in state:
            fit = encode_fitted(state["_fitted"])
            fit["trees"] = {
                name: array.joined() if isinstance(array, Pieces) else array
                for name, array in fit["trees"].items()
            }
            # A refit drops these, and keeps what the user has set.
            fit["adopted"] = [name for name in state["_derived"]["from_fit"] if name in attributes]
        return {"version": FORMAT_VERSION, "attributes": attributes, "fit": fit}

    def __setstate__(self, state: dict[str, Any]) -> None:
        subject = f"The pickled {type(self).__name__}"
        with reporting_damage(subject):
            version, fit = check_version(state["version"], subject), state["fit"]
            attributes = default_parameters(library_class(type(self))) | state["attributes"]
            extras = {name: attributes.pop(name) for name in fit["adopted"]} if fit else {}
            vars(self).update(attributes)
            if fit is not None:
                self._restore(fit, extras, version)


def from_document(kind: type, document: dict[str, Any], version: int) -> Any:
    """The estimator that `save` wrote."""
    extras = document["extras"]
    require(all(is_extra(name, kind) for name in extras), "an attribute's name is reserved")
    model = kind(**document["parameters"])
    model._check_parameters()
    model._restore(document, extras, version)
    return model


def library_class(kind: type) -> type:
    """The class itself, or its nearest base that is one of ours."""
    return next(base for base in kind.__mro__ if base.__module__.startswith("fastforest."))


@cache
def default_parameters(kind: type) -> dict[str, Any]:
    """What a model that is older than a parameter gets for it."""
    return {name: each.default for name, each in inspect.signature(kind).parameters.items()}


def is_extra(name: str, kind: type) -> bool:
    """Whether this is a fitted attribute that the trees, schema and classes do not imply."""
    is_fitted = name.endswith("_") and not name.endswith("__")
    return is_fitted and name not in IMPLIED_NAMES and not hasattr(kind, name)
