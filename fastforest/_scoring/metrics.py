"""What a user's metric must be given: classes or probabilities, and weights or repeated rows."""

import inspect
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

RESPONSES = {
    "y_score": "predict_proba",
    "y_proba": "predict_proba",
    "y_prob": "predict_proba",
    "pred_decision": "decision_function",
}
"""scikit-learn's metrics say what they need by the name of their second parameter."""
REPEATS = 2
FEWEST_REPEATED = 1 << 16
"""Rows are repeated to twice their number, and to at least this many, so rounding costs little."""


def is_scorer(scoring: Any) -> bool:
    """Whether it is called as (estimator, X, y), or names a scorer that is."""
    return isinstance(scoring, str) or hasattr(scoring, "_score_func")


def _parameters(metric: Any) -> Mapping[str, inspect.Parameter]:
    try:
        return inspect.signature(metric).parameters
    except (TypeError, ValueError):  # not callable, or built in
        return {}


def response_method(metric: Any) -> str:
    """The method of a classifier whose answers this function of (y_true, answers) takes."""
    names = list(_parameters(metric))
    return RESPONSES.get(names[1], "predict") if len(names) > 1 else "predict"


def takes_weights(metric: Any) -> bool:
    """Whether the function has a `sample_weight` parameter."""
    return "sample_weight" in _parameters(metric)


def has_own_weights(metric: Any) -> bool:
    """Whether its `sample_weight` is filled in already, as by `functools.partial`."""
    parameter = _parameters(metric).get("sample_weight")
    return parameter is not None and np.ndim(parameter.default) > 0


def _without_partial(metric: Any) -> Any:
    return _without_partial(metric.func) if isinstance(metric, partial) else metric


def is_stock_metric(metric: Any) -> bool:
    """Whether it is a function of scikit-learn's, and so can be tried on any rows."""
    function = _without_partial(metric)
    is_theirs = inspect.isfunction(function) and str(function.__module__).startswith("sklearn.")
    return is_theirs and not has_own_weights(metric)


def with_positive_class(metric: Any, labels: np.ndarray) -> Any:
    """Where the default `pos_label` of 1 is neither of two classes, the second is positive."""
    parameter = _parameters(metric).get("pos_label")
    if parameter is None or "pos_label" in getattr(metric, "keywords", ()) or len(labels) != 2:
        return metric
    is_absent = parameter.default == 1 and 1 not in labels.tolist()
    return partial(metric, pos_label=labels[1]) if is_absent else metric


def wrapped_probability_metric(metric: Any) -> str | None:
    """The name of a metric of probabilities that the user's function calls, as a lambda may."""
    from sklearn import metrics

    function = _without_partial(metric)
    if not inspect.isfunction(function) or is_stock_metric(function):
        return None
    for name in (*function.__code__.co_names, *function.__code__.co_freevars):
        called = function.__globals__.get(name, getattr(metrics, name, None))
        if is_stock_metric(called) and response_method(called) != "predict":
            return name
    return None


def repeated_rows(weights: np.ndarray) -> np.ndarray:
    """Row numbers, each repeated in proportion to its weight: exactly, for small whole numbers."""
    size = max(REPEATS * len(weights), FEWEST_REPEATED)
    if weights.max() <= size and weights.sum() <= size and (weights == np.rint(weights)).all():
        return np.repeat(np.arange(len(weights)), weights.astype(np.intp))
    totals = np.cumsum(weights / weights.max())
    return totals.searchsorted((np.arange(size) + 0.5) * (totals[-1] / size))
