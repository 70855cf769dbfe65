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
def predict(model: Any, X: Any) -> dask.array.Array:
    """Predicts the rows of a Dask array or frame, lazily.

    Returns
    -------
    dask.array.Array
        What `model.predict` gives, with a chunk for each partition of X.
    """
    fitted = as_predictive(model, "fastforest.dask.predict")
    return _map_rows(_Prediction(fitted, gives_answers=True), _checked(fitted, X))


@documented(DASK_ROWS)
def predict_proba(model: Any, X: Any) -> dask.array.Array | list[dask.array.Array]:
    """Predicts a classifier's probabilities for a Dask array or frame, lazily.

    Returns
    -------
    dask.array.Array of shape (n_rows, n_classes), or list of them
        With a chunk for each partition of X. With several outputs, an array for each.
    """
    fitted = as_predictive(model, "fastforest.dask.predict_proba")
    if fitted.classes is None:
        raise TypeError(f"predict_proba needs a classifier, not a {fitted.recipe.name}.")
    shares = _map_rows(_Prediction(fitted, gives_answers=False), _checked(fitted, X))
    if len(sizes := fitted.target.sizes) == 1:
        return shares
    ends = np.cumsum(sizes).tolist()
    return [shares[:, end - size : end] for size, end in zip(sizes, ends, strict=True)]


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
        self.empty = self.finish(np.empty((0, fitted.outputs.width)))

    def finish(self, values: np.ndarray) -> np.ndarray:
        return self.fitted.target.answers(values) if self.gives_answers else values


def _call(X: Any, prediction: _Prediction) -> np.ndarray:
    if X.shape[0] == 0:
        return prediction.empty
    return prediction.finish(prediction.fitted.values(prediction.fitted.table(X)))


def _map_rows(prediction: _Prediction, X: Any) -> dask.array.Array:
    # One node of the graph holds the model, so that a worker gets it once.
    shared = delayed(prediction, name=new_key("model"), traverse=False)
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
