"""Reads what an estimator's `save` wrote."""

import os
from collections.abc import Callable
from typing import Any

from fastforest._core.docstrings import documented
from fastforest._estimators.persistence import default_parameters, from_document
from fastforest._kinds import FOLDERS, estimator_class
from fastforest._storage.checks import FormatError, reporting_damage
from fastforest._storage.document import read_document


@documented()
def load(path: str | os.PathLike[str], mmap: bool = False) -> Any:
    """Reads a model file, without running any code from it.

    Parameters
    ----------
    path : str or path-like
        A file that an estimator's `save` or the command line wrote.
    mmap : bool
        Whether the trees stay in the file, so that processes that load it share one copy.

    Returns
    -------
    estimator
        Fitted, and of the class that was saved.

    Raises
    ------
    ValueError
        If the file is truncated, altered, of another kind, or from a newer fastforest.
    """
    return read_model(path, mmap, estimator_class)


def read_model(path: str | os.PathLike[str], mmap: bool, class_of: Callable[[str], type]) -> Any:
    """`class_of` is the registry's `estimator_class` or `model_class`."""
    subject = f"The file {os.fspath(path)!r}"
    with reporting_damage(subject):
        version, document = read_document(path, mmap, subject)
        if (name := document["estimator"]) not in FOLDERS:
            raise _unknown(subject, f"the estimator {name!r}")
        kind = class_of(name)
        if strange := document["parameters"].keys() - default_parameters(kind).keys():
            raise _unknown(subject, f"the parameter {min(strange)!r}")
        return from_document(kind, document, version)


def _unknown(subject: str, what: str) -> FormatError:
    return FormatError(
        f"{subject} has {what}, which is unknown here. If a newer fastforest wrote it, upgrade."
    )
