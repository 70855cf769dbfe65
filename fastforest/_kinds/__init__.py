"""The registry of the kinds of forest. Each is a folder here, imported on first use."""

from collections.abc import Mapping
from importlib import import_module
from typing import NamedTuple


class Kind(NamedTuple):
    """A line of the registry, which the package's names, `load` and `fit --kind` all follow."""

    folder: str
    summary: str
    estimators: Mapping[str, str]
    """The name of the class for each task."""


def _both(family: str) -> dict[str, str]:
    return {"classification": f"{family}Classifier", "regression": f"{family}Regressor"}


KINDS = {
    "random-forest": Kind("standard", "the default", _both("RandomForest")),
    "extra-trees": Kind("standard", "cuts at random", _both("ExtraTrees")),
    "tree": Kind("standard", "a single decision tree", _both("DecisionTree")),
    "boosted": Kind("boosted", "the most accurate", _both("BoostedForest")),
    "quantile": Kind("quantile", "for quantiles", {"regression": "QuantileForestRegressor"}),
    "survival": Kind("survival", "for times to an event", {"survival": "RandomSurvivalForest"}),
    "causal": Kind("causal", "for a treatment's effects", {"causal effects": "CausalForest"}),
    "isolation": Kind("isolation", "finds outliers", {"anomaly detection": "IsolationForest"}),
    "embedding": Kind("embedding", "codes rows by leaves", {"embedding": "RandomTreesEmbedding"}),
}

FOLDERS = {name: kind.folder for kind in KINDS.values() for name in kind.estimators.values()}
"""Of each estimator class. These are the only classes that a model file can ask for."""


def estimator_class(name: str) -> type:
    return getattr(import_module(f"{__name__}.{FOLDERS[name]}.estimator"), name)


def model_class(name: str) -> type:
    """The estimator's base of the same name, which does without scikit-learn."""
    return getattr(import_module(f"{__name__}.{FOLDERS[name]}.model"), name)
