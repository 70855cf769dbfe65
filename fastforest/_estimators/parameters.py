"""Checks an estimator's parameters, and resolves them against the data."""

import math
from collections.abc import Callable, Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from fastforest._core.training.settings import Outputs, Settings
from fastforest._data import Schema

LARGEST = 2**31 - 1

Rule = tuple[Callable[[Any], bool], str]
"""A test, and what it asks for in words."""


class ParameterError(ValueError, TypeError):
    """Both kinds at once, as scikit-learn raises it."""


def _is_int(value: object) -> bool:
    return isinstance(value, (int, Integral))  # the first is several times quicker to rule in


def _count(least: int) -> Rule:
    return lambda value: _is_int(value) and value >= least, f"an int of at least {least}"


def _share(interval: str) -> Rule:
    low, high = map(float, interval[1:-1].split(","))

    def holds(value: Any) -> bool:
        if not isinstance(value, Real) or (_is_int(value) and interval[0] == "("):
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
FEATURES = [_count(1), _share("(0, 1]"), one_of("sqrt", "log2"), NOTHING]
CLASS_WEIGHTS = [_instance("a dict or a list of dicts", dict, list), NOTHING]
SAMPLES = [_count(1), _share("(0, inf)"), NOTHING]
SAMPLES_BY_CLASS = [one_of("balanced"), _instance("a dict of counts by class", Mapping)]

RULES: dict[str, list[Rule]] = {
    "n_estimators": [
        (lambda value: _is_int(value) and 1 <= value <= 2**24, "an int in [1, 2**24]")
    ],
    "splitter": [one_of("best", "random")],
    "max_depth": [_count(1), NOTHING],
    "min_samples_split": [_count(2), _share("(0, 1]")],
    "min_samples_leaf": [_count(1), _share("(0, 1)")],
    "min_weight_fraction_leaf": [_share("[0, 0.5]")],
    "max_features": FEATURES,
    "max_features_per_tree": FEATURES,
    "max_leaf_nodes": [_count(2), NOTHING],
    "min_impurity_decrease": [_share("[0, inf)")],
    "ccp_alpha": [_share("[0, inf)")],
    "bootstrap": [BOOL],
    "replace": [BOOL],
    "warm_start": [BOOL],
    "max_samples": SAMPLES,
    "oob_score": [BOOL, _instance("a scorer's name", str), (callable, "a callable")],
    "n_jobs": [(lambda value: _is_int(value) and value != 0, "an int other than 0"), NOTHING],
    "random_state": [
        (lambda value: _is_int(value) and 0 <= value < 2**32, "an int in [0, 2**32)"),
        _instance("a NumPy generator", np.random.RandomState, np.random.Generator),
        NOTHING,
    ],
    "verbose": [_count(0), BOOL],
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


def draw_seed(random_state: Any) -> int:
    if _is_int(random_state):
        return int(random_state)
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**32))
    return int(check_random_state(random_state).randint(2**32, dtype=np.int64))


def count_features(value: Any, available: int) -> int:
    if value is None:
        return available
    if isinstance(value, str):
        return max(1, int(math.sqrt(available) if value == "sqrt" else math.log2(available)))
    return min(available, max(1, int(value if _is_int(value) else value * available)))


def _count_rows(value: Any, n_rows: int) -> int:
    return min(LARGEST // 2, int(value) if _is_int(value) else math.ceil(value * n_rows))


def resolve_settings(
    parameters: Mapping[str, Any], outputs: Outputs, schema: Schema, n_rows: int, random_cuts: bool
) -> Settings:
    per_tree = count_features(parameters.get("max_features_per_tree"), schema.n_columns)
    return Settings(
        outputs=outputs,
        max_features=count_features(parameters["max_features"], per_tree),
        max_features_per_tree=per_tree,
        random_cuts=random_cuts,
        max_depth=min(LARGEST, int(parameters["max_depth"] or LARGEST)),
        max_leaf_nodes=min(LARGEST, int(parameters["max_leaf_nodes"] or 0)),
        min_samples_split=max(2, _count_rows(parameters["min_samples_split"], n_rows)),
        min_samples_leaf=_count_rows(parameters["min_samples_leaf"], n_rows),
        min_weight_fraction_leaf=float(parameters["min_weight_fraction_leaf"]),
        min_impurity_decrease=float(parameters["min_impurity_decrease"]),
        ccp_alpha=float(parameters["ccp_alpha"]),
        monotonic=_directions(parameters["monotonic_cst"], outputs, schema),
        balance_each_bag=parameters.get("class_weight") == "balanced_subsample",
    )


def _directions(given: Any, outputs: Outputs, schema: Schema) -> np.ndarray | None:
    """One for each column, from a list or from a dict by column name."""
    if given is None:
        return None
    if len(outputs.sizes) > 1:
        raise ValueError(f"monotonic_cst needs one output, but y has {len(outputs.sizes)}.")
    if outputs.width > 2:
        raise ValueError(f"monotonic_cst needs two classes, but y has {outputs.width}.")
    if isinstance(given, Mapping):
        names = schema.names or ()
        if unknown := set(given) - set(names):
            raise ValueError(f"monotonic_cst names {sorted(map(str, unknown))}, not columns of X.")
        given = [given.get(name, 0) for name in names] or [0] * schema.n_columns
    directions = np.asarray(given)
    if directions.shape != (schema.n_columns,):
        shape = len(directions) if directions.ndim == 1 else directions.shape
        raise ValueError(f"monotonic_cst has shape {shape}, but X has {schema.n_columns} columns.")
    if directions.dtype.kind not in "biuf" or not np.isin(directions, (-1, 0, 1)).all():
        raise ValueError(f"monotonic_cst takes -1, 0 or 1 for each column, not {given!r}.")
    if len(clashes := np.flatnonzero(directions * schema.n_codes)):
        raise ValueError(
            f"monotonic_cst constrains column {schema.labels[clashes[0]]!r}, whose categories "
            "have no order. Make it an ordered categorical, or give it 0."
        )
    return directions.astype(np.int8) if directions.any() else None
