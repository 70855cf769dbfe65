"""Lazy predictions, partition by partition."""

from dataclasses import replace
from typing import Any

import dask.array
import numpy as np
from dask import delayed, is_dask_collection

from fastforest._core.docstrings import DASK_ROWS, documented
from fastforest._core.fitted import FittedForest, as_predictive
from fastforest._data.inputs.selection import check_width, match_columns
from fastforest._data.inputs.table import as_table
from fastforest.dask._partitioning import by_rows, new_key


@documented(DASK_ROWS)
def predict(model: Any, X: Any) -> Any:
    """Predicts the rows of a Dask array or frame, lazily.

    Returns
    -------
    dask.array.Array, dask.dataframe.Series or dask.dataframe.DataFrame
        What `model.predict` gives, partitioned as X is. An array gets an array. A frame gets a
        Series with its index, or a frame with a column for each output if there are several.
    """
    fitted = as_predictive(model, "fastforest.dask.predict")
    X, prediction = _checked(fitted, X), _Prediction(fitted, gives_answers=True)
    return _map_rows(prediction, X, as_frame=not isinstance(X, dask.array.Array))


@documented(DASK_ROWS)
def predict_proba(model: Any, X: Any, *, as_frame: bool = False) -> Any:
    """Predicts a classifier's probabilities for a Dask array or frame, lazily.

    Parameters
    ----------
    as_frame : bool
        For a frame X: give a frame with its index and a column for each class. Unlike an array's,
        those columns can be assigned to the table that X came from.

    Returns
    -------
    dask.array.Array or dask.dataframe.DataFrame of shape (n_rows, n_classes), or list of them
        Partitioned as X is. With several outputs, one for each.
    """
    fitted = as_predictive(model, "fastforest.dask.predict_proba")
    if fitted.classes is None:
        raise TypeError(f"predict_proba needs a classifier, not a {fitted.recipe.name}.")
    X = _checked(fitted, X)
    if as_frame and isinstance(X, dask.array.Array):
        raise TypeError("as_frame=True needs a Dask frame, for its index, and X is an array.")
    shares, parts = _map_rows(_Prediction(fitted, gives_answers=False), X, as_frame), []
    for labels, end in zip(fitted.classes, np.cumsum(fitted.target.sizes).tolist(), strict=True):
        start = end - len(labels)
        if as_frame:
            parts.append(shares.map_partitions(_name_classes, start, labels.tolist()))
        else:
            parts.append(shares[:, start:end])
    return parts[0] if len(parts) == 1 else parts


def _checked(fitted: FittedForest, X: Any) -> Any:
    """Raises now what can be known without computing anything."""
    if not is_dask_collection(X):
        raise TypeError(
            f"X is a {type(X).__name__}, not a Dask array or frame. Call the model's own method."
        )
    X, schema, owner = by_rows(X), fitted.schema, fitted.recipe.name
    if X.ndim != 2:
        raise ValueError(f"Expected a 2D array or a frame for X, got {X.ndim} dimension(s).")
    if isinstance(X, dask.array.Array):
        check_width(X.shape[1], schema.n_columns, owner)
    else:
        match_columns(as_table(X._meta), schema.names, schema.n_columns, owner)
    return X


class _Prediction:
    """Predicts a partition, on the one thread that a task has."""

    def __init__(self, fitted: FittedForest, gives_answers: bool) -> None:
        self.fitted = replace(fitted, recipe=replace(fitted.recipe, n_jobs=1))
        self.gives_answers = gives_answers
        self.empty = self.finish(np.empty((0, len(fitted.target.names))))

    def finish(self, values: np.ndarray) -> np.ndarray:
        return self.fitted.target.answers(values) if self.gives_answers else values


def _call(X: Any, prediction: _Prediction) -> np.ndarray:
    if X.shape[0] == 0:
        return prediction.empty
    return prediction.finish(prediction.fitted.values(prediction.fitted.table(X)))


def _call_with_index(X: Any, prediction: _Prediction, dtype: Any) -> Any:
    return _with_index(_call(X, prediction), X.index, dtype)


def _with_index(values: np.ndarray, index: Any, dtype: Any) -> Any:
    import pandas

    if values.ndim == 1:
        return pandas.Series(values, index, dtype, "prediction")
    return pandas.DataFrame(values, index, dtype=dtype)


def _name_classes(shares: Any, start: int, labels: list[Any]) -> Any:
    return shares.iloc[:, start : start + len(labels)].set_axis(labels, axis=1)


def _map_rows(prediction: _Prediction, X: Any, as_frame: bool) -> Any:
    # One node of the graph holds the model, so that a worker gets it once.
    shared = delayed(prediction, name=new_key("model"), traverse=False)
    if as_frame:
        # pandas infers text from the values, so an empty partition must be told the dtype.
        example = prediction.finish(np.ones((1, len(prediction.fitted.target.names))))
        dtype = _with_index(example, None, None).dtype if example.ndim == 1 else example.dtype
        meta = _with_index(prediction.empty, X._meta.index, dtype)
        return X.map_partitions(_call_with_index, shared, dtype, meta=meta)
    if not isinstance(X, dask.array.Array):
        return X.map_partitions(_call, shared, meta=prediction.empty)
    is_flat = prediction.empty.ndim == 1
    return X.map_blocks(
        _call,
        shared,
        chunks=(X.chunks[0], *prediction.empty.shape[1:]),
        drop_axis=1 if is_flat else None,
        meta=prediction.empty,
    )
