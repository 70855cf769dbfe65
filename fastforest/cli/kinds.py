"""The kinds of forest that `fit --kind` trains."""

from collections.abc import Mapping
from typing import NamedTuple


class Kind(NamedTuple):
    summary: str
    estimators: Mapping[str, str]
    """The name of the library's class for each task. Its signature says which flags apply."""
    streams: bool = False
    """Whether it can be fitted on a file that is read in batches."""


def _both(family: str) -> dict[str, str]:
    return {"classification": f"{family}Classifier", "regression": f"{family}Regressor"}


KINDS = {
    "random-forest": Kind("the default", _both("RandomForest"), streams=True),
    "extra-trees": Kind("cuts at random", _both("ExtraTrees"), streams=True),
    "tree": Kind("a single decision tree", _both("DecisionTree")),
    "quantile": Kind("for predict --quantiles", {"regression": "QuantileForestRegressor"}),
}
