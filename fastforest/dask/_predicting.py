"""Lazy predictions, partition by partition."""

from typing import Any

import dask.array
import numpy as np
from dask import delayed, is_dask_collection
from sklearn.base import is_classifier

from fastforest._data.selection import check_width, match_columns
from fastforest._data.table import as_table
from fastforest._estimators.base import Model
from fastforest._estimators.tasks import drop_lone_output, labels_of
from fastforest._streaming.fitting import stand_in
from fastforest.dask._partitioning import by_rows, new_key


def predict(model: Model, X: Any) -> dask.array.Array:
    """`model.predict` of a Dask array or frame, as a Dask array with a chunk a partition."""
    X, outputs = _checked(model, X)
    nothing = np.empty((0, outputs.width))
    if model._classes is None:
        return _map_rows(_Method(model, "predict", drop_lone_output(nothing)), X)
    return _map_rows(
        _Method(model, "predict", labels_of(model._classes, outputs.split(nothing))), X
    )


def predict_proba(model: Model, X: Any) -> dask.array.Array | list[dask.array.Array]:
    """Rows x classes as a Dask array, or a list of them for several outputs."""
    X, outputs = _checked(model, X)
    if not is_classifier(model):
        raise TypeError(f"predict_proba needs a classifier, not a {type(model).__name__}.")
    shares = _map_rows(_Method(model, "predict_proba", np.empty((0, outputs.width))), X)
    if len(outputs.sizes) == 1:
        return shares
    ends = np.cumsum(outputs.sizes).tolist()
    return [shares[:, end - size : end] for size, end in zip(outputs.sizes, ends, strict=True)]


def _checked(model: Model, X: Any) -> tuple[Any, Any]:
    """Raises now what can be known without computing anything."""
    if not isinstance(model, Model):
        raise TypeError(f"Expected a fitted fastforest model, got a {type(model).__name__}.")
    outputs, owner = model._fitted_forest().outputs, type(model).__name__
    if not is_dask_collection(X):
        raise TypeError(
            f"X is a {type(X).__name__}, not a Dask array or frame. Call the model's own method."
        )
    X, schema = by_rows(X), model._schema
    if X.ndim != 2:
        raise ValueError(f"Expected a 2D array or a frame for X, got {X.ndim} dimension(s).")
    if isinstance(X, dask.array.Array):
        check_width(X.shape[1], schema.n_columns, owner)
    else:
        match_columns(as_table(X._meta), schema.names, schema.n_columns, owner)
    return X, outputs


class _Method:
    """A method of the model as it is now, on the one thread that a task has."""

    def __init__(self, model: Model, name: str, empty: np.ndarray) -> None:
        self.model = stand_in(model, n_jobs=1)
        for row_by_row in ("oob_decision_function_", "oob_prediction_"):
            self.model.__dict__.pop(row_by_row, None)
        self.name, self.empty = name, empty


def _call(X: Any, method: _Method) -> np.ndarray:
    if X.shape[0] == 0:
        return method.empty
    result = getattr(method.model, method.name)(X)
    return np.hstack(result) if isinstance(result, list) else result


def _map_rows(method: _Method, X: Any) -> dask.array.Array:
    # One node of the graph holds the model, so that a worker gets it once.
    shared = delayed(method, name=new_key("model"), traverse=False)
    if not isinstance(X, dask.array.Array):
        return X.map_partitions(_call, shared, meta=method.empty)
    is_flat = method.empty.ndim == 1
    return X.map_blocks(
        _call,
        shared,
        chunks=(X.chunks[0], *method.empty.shape[1:]),
        drop_axis=1 if is_flat else None,
        meta=method.empty,
    )
