"""Stands in for `scipy.sparse`, which is slow to import, until a sparse matrix needs it."""

import sys
from importlib import import_module
from typing import Any


def issparse(value: object) -> bool:
    """Nothing can be sparse before SciPy is imported."""
    return "scipy.sparse" in sys.modules and import_module("scipy.sparse").issparse(value)


def __getattr__(name: str) -> Any:
    if name.startswith("__"):  # asked by tools that look through every module
        raise AttributeError(name)
    return getattr(import_module("scipy.sparse"), name)
