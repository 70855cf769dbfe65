"""Turns an estimator's parameters and examples into the sampler of its bags."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fastforest._data import in_safe_unit
from fastforest._estimators.examples import Examples
from fastforest._forest.sampling import Sampler, plan_sampling


def plan_bags(
    parameters: Mapping[str, Any], examples: Examples, weights: np.ndarray | None
) -> tuple[Sampler, np.ndarray | None]:
    """The sampler, and the weight that each draw of a row carries into the criterion."""
    return plan_sampling(
        examples.n_rows,
        in_safe_unit(weights),
        examples.groups,
        bootstrap=parameters.get("bootstrap", False),
        replace=parameters.get("replace", True),
        max_samples=parameters.get("max_samples"),
    )
