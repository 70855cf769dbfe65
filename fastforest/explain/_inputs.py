"""Checks and reads what the functions of this package are given."""

from datetime import datetime
from numbers import Integral
from typing import Any

import numpy as np

from fastforest._core.trees.forest import Forest
from fastforest._data import Columns, Schema, Values
from fastforest._estimators.base import Model


def check_model(model: Any) -> None:
    if not isinstance(model, Model):
        kind = type(model)
        hint = " Pass its last step, with transformed data." if hasattr(model, "steps") else ""
        raise TypeError(
            f"Expected a fastforest estimator, got {kind.__module__}.{kind.__name__}.{hint}"
        )


def forest_of(model: Any) -> Forest:
    check_model(model)
    return model._fitted_forest()


def fitted_snapshot(model: Any) -> Any:
    """The model as it is now, which a refit on another thread leaves alone."""
    forest_of(model)
    return model._snapshot()


def read_rows(model: Any, X: Any) -> Values:
    forest_of(model)
    return model._schema.read(X, type(model).__name__)


def check_count(name: str, value: Any, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{name} must be an int of at least {least}. Got {value!r} instead.")
    return int(value)


def find_column(schema: Schema, key: Any) -> int:
    """A column's position, from its name or, failing that, from the position itself."""
    for names in (schema.names or (), schema.labels):
        if key in names:
            return names.index(key)
    if isinstance(key, Integral) and not isinstance(key, bool) and 0 <= int(key) < schema.n_columns:
        return int(key)
    raise ValueError(f"{key!r} is not one of the model's {schema.n_columns} columns.")


def column_values(values: Values, column: int) -> np.ndarray:
    """One column as the kernels read it: numbers, or a category's codes."""
    if isinstance(values, Columns):
        return values.arrays[column]
    if isinstance(values, np.ndarray):
        return values[:, column]
    return values[:, [column]].toarray()[:, 0]


def own_clock(times: np.ndarray) -> np.ndarray:
    """Times with a zone as the datetime64 that its clocks show."""
    return np.array([time.replace(tzinfo=None) for time in times], "datetime64[us]")


def as_text(values: np.ndarray) -> list[str]:
    """Labels for levels, numbers or times. A time with a zone shows its own clock."""
    if len(values) and isinstance(values[0], datetime):
        values = own_clock(values)
    if values.dtype.kind == "M":
        return [text.replace("T", " ") for text in np.datetime_as_string(values, "auto").tolist()]
    if values.dtype.kind == "m":
        values = values.astype("timedelta64[us]").astype(object)
    return [str(value) for value in values]


def output_names(model: Any) -> list[str]:
    """A name for each of the values that a leaf holds."""
    if model._classes is None:
        return [f"y{output}" for output in range(model.n_outputs_)]
    if len(model._classes) == 1:
        return [str(label) for label in model._classes[0]]
    return [f"y{k}={label}" for k, labels in enumerate(model._classes) for label in labels]
