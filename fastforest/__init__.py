"""Random forests with exact splits at histogram speed."""

import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

import fastforest._kernels  # noqa: F401  (first, so that an unbuilt checkout says so)
from fastforest._kinds import FOLDERS

if TYPE_CHECKING:
    from fastforest._imputation import ForestImputer as ForestImputer
    from fastforest._kinds.boosted.estimator import *  # noqa: F403
    from fastforest._kinds.causal.estimator import *  # noqa: F403
    from fastforest._kinds.embedding.estimator import *  # noqa: F403
    from fastforest._kinds.isolation.estimator import *  # noqa: F403
    from fastforest._kinds.quantile.estimator import *  # noqa: F403
    from fastforest._kinds.standard.estimator import *  # noqa: F403
    from fastforest._kinds.survival.estimator import *  # noqa: F403
    from fastforest._merging import merge as merge
    from fastforest._model_file import load as load
    from fastforest._tuning import tune as tune

__version__ = "0.1.0"

_SUBPACKAGES = ("dask", "explain", "export", "plot")
_MODULES = {name: f"_kinds.{folder}.estimator" for name, folder in FOLDERS.items()} | {
    "ForestImputer": "_imputation",
    "load": "_model_file",
    "merge": "_merging",
    "tune": "_tuning",
}
if not TYPE_CHECKING:
    __all__ = sorted(_MODULES)

# Pickles of 0.1.0 look for their classes here.
for _old in ("_estimators.forests", "_estimators.quantile"):
    sys.modules[f"{__name__}.{_old}"] = sys.modules[__name__]


def __getattr__(name: str) -> Any:
    """Imports each name on first use, so that a program pays only for those that it needs."""
    if name in _SUBPACKAGES:
        return import_module(f"{__name__}.{name}")
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return [*_MODULES, *_SUBPACKAGES, "__version__"]
