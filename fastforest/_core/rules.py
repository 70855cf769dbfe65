"""The values that each parameter may take."""

from collections.abc import Callable, Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np

Rule = tuple[Callable[[Any], bool], str]
"""A test, and what it asks for in words."""


class ParameterError(ValueError, TypeError):
    """Both kinds at once, as scikit-learn raises it."""


def is_int(value: object) -> bool:
    return isinstance(value, (int, Integral))  # the first is several times quicker to rule in


def _is_positive(value: object) -> bool:
    return isinstance(value, Real) and float(value) > 0


def count_from(least: int) -> Rule:
    return lambda value: is_int(value) and value >= least, f"an int of at least {least}"


def share_in(interval: str) -> Rule:
    low, high = map(float, interval[1:-1].split(","))

    def holds(value: Any) -> bool:
        if not isinstance(value, Real) or (is_int(value) and interval[0] == "("):
            return False
        on_end = (value == low and interval[0] == "[") or (value == high and interval[-1] == "]")
        return bool(on_end or low < float(value) < high)

    return holds, f"a float in {interval}"


def one_of(*options: str) -> Rule:
    words = " or ".join(map(repr, options))
    return lambda value: isinstance(value, str) and value in options, words


def _instance(words: str, *kinds: type) -> Rule:
    return lambda value: isinstance(value, kinds), words


NOTHING = _instance("None", type(None))
BOOL = _instance("a bool", bool, np.bool_)
FEATURES = [count_from(1), share_in("(0, 1]"), one_of("sqrt", "log2"), NOTHING]
CLASS_WEIGHTS = [_instance("a dict or a list of dicts", dict, list), NOTHING]
SAMPLES = [count_from(1), share_in("(0, inf)"), NOTHING]
SAMPLES_BY_CLASS = [one_of("balanced"), _instance("a dict of counts by class", Mapping)]

RULES: dict[str, list[Rule]] = {
    "n_estimators": [(lambda value: is_int(value) and 1 <= value <= 2**24, "an int in [1, 2**24]")],
    "splitter": [one_of("best", "random")],
    "max_depth": [count_from(1), NOTHING],
    "min_samples_split": [count_from(2), share_in("(0, 1]")],
    "min_samples_leaf": [count_from(1), share_in("(0, 1)")],
    "min_weight_fraction_leaf": [share_in("[0, 0.5]")],
    "max_features": FEATURES,
    "max_features_per_tree": FEATURES,
    "max_leaf_nodes": [count_from(2), NOTHING],
    "min_impurity_decrease": [share_in("[0, inf)")],
    "ccp_alpha": [share_in("[0, inf)")],
    "bootstrap": [BOOL],
    "replace": [BOOL],
    "time_budget": [(_is_positive, "a positive number of seconds"), NOTHING],
    "warm_start": [BOOL],
    "calibrate": [BOOL],
    "max_samples": SAMPLES,
    "oob_score": [BOOL, _instance("a scorer's name", str), (callable, "a callable")],
    "n_jobs": [(lambda value: is_int(value) and value != 0, "an int other than 0"), NOTHING],
    "random_state": [
        (lambda value: is_int(value) and 0 <= value < 2**32, "an int in [0, 2**32)"),
        _instance("a NumPy generator", np.random.RandomState, np.random.Generator),
        NOTHING,
    ],
    "verbose": [count_from(0), BOOL],
    "class_weight": [one_of("balanced", "balanced_subsample"), *CLASS_WEIGHTS],
    "voting": [one_of("soft", "hard")],
    "aggregation": [one_of("mean", "median")],
    "importance": [one_of("impurity", "corrected", "permutation")],
}


def check_parameter(owner: str, name: str, value: object, rules: list[Rule]) -> None:
    if not any(holds(value) for holds, _ in rules):
        wanted = " or ".join(words for _, words in rules)
        raise ParameterError(
            f"The {name!r} parameter of {owner} must be {wanted}. Got {value!r} instead."
        )
