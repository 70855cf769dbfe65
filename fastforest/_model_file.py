"""Reads what an estimator's `save` wrote."""

import os
from typing import Any

from fastforest._estimators import trees
from fastforest._estimators.persistence import default_parameters, is_extra
from fastforest._kinds.quantile import estimator as quantile
from fastforest._kinds.standard import forests
from fastforest._storage.checks import FormatError, reporting_damage, require
from fastforest._storage.document import read_document
from fastforest._storage.fitted import decode_fitted

ESTIMATORS = {
    kind.__name__: kind
    for kind in (
        trees.DecisionTreeClassifier,
        trees.DecisionTreeRegressor,
        forests.ExtraTreesClassifier,
        forests.ExtraTreesRegressor,
        forests.RandomForestClassifier,
        forests.RandomForestRegressor,
        quantile.QuantileForestRegressor,
    )
}
"""The only classes that a file can ask for."""


def load(path: str | os.PathLike[str], mmap: bool = False) -> Any:
    """The fitted estimator in a model file. No code from the file is run.

    With `mmap`, the trees stay in the file, so processes that load it share one copy.
    A truncated, altered, foreign or newer file raises ValueError.
    """
    subject = f"The file {os.fspath(path)!r}"
    with reporting_damage(subject):
        version, document = read_document(path, mmap, subject)
        name, parameters, extras = (document[key] for key in ("estimator", "parameters", "extras"))
        if name not in ESTIMATORS:
            raise _unknown(subject, f"the estimator {name!r}")
        kind = ESTIMATORS[name]
        if strange := parameters.keys() - default_parameters(kind).keys():
            raise _unknown(subject, f"the parameter {min(strange)!r}")
        require(all(is_extra(key, kind) for key in extras), "an attribute's name is reserved")
        model = kind(**parameters)
        model._check_parameters()
        model._restore_fit(decode_fitted(document, version), extras)
    return model


def _unknown(subject: str, what: str) -> FormatError:
    return FormatError(
        f"{subject} has {what}, which is unknown here. If a newer fastforest wrote it, upgrade."
    )
