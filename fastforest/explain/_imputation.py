"""Fills gaps from the rows that a forest finds nearest."""

from typing import Any, NamedTuple

import narwhals as nw
import numpy as np
from scipy import sparse
from sklearn.base import clone

from fastforest._data import MISSING_CODE, Schema, Values
from fastforest._data.selection import match_columns
from fastforest._data.table import as_table
from fastforest.explain._inputs import check_count, check_model, column_values, forest_of
from fastforest.explain._proximity import find_leaves, nearest


class Gaps(NamedTuple):
    """A column that has both missing and present values."""

    column: int
    is_category: bool
    missing: np.ndarray
    present: np.ndarray
    known: np.ndarray
    """The present rows' values or codes."""


class Filling(NamedTuple):
    """For each missing row of a column."""

    donors: np.ndarray
    """A row that holds the weighted median or, for a category, the weighted mode."""
    means: np.ndarray | None


def impute(model: Any, X: Any, y: Any = None, *, top_k: int = 20, n_rounds: int = 3) -> Any:
    """A copy of X with each gap filled from the `top_k` nearest rows that have a value there.

    Floats get the proximity-weighted mean, categories the weighted mode, and other columns the
    weighted median. Without `y`, proximities come from the fitted model. With `y`, this is
    Breiman's procedure: start from medians and modes, then `n_rounds` times fit a clone of the
    model and fill again. A column with no values stays as it is.
    """
    top_k, n_rounds = check_count("top_k", top_k), check_count("n_rounds", n_rounds)
    check_model(model)
    if y is None:
        forest_of(model)
    like = getattr(model, "_schema", None)
    schema, values = Schema.infer(X, model.categorical_features, like=like)
    columns = _find_gaps(schema, values)
    rough = [_rough_filling(gaps) for gaps in columns]
    if y is None:
        return _write(X, schema, columns, _near_fillings(model, X, columns, rough, top_k))
    filled = _write(X, schema, columns, rough)
    for _ in range(n_rounds if columns else 0):
        own = _model_columns(filled, schema)
        fillings = _near_fillings(clone(model).fit(own, y), own, columns, rough, top_k)
        filled = _write(X, schema, columns, fillings)
    return filled


def _find_gaps(schema: Schema, values: Values) -> list[Gaps]:
    candidates: Any = range(schema.n_columns)
    if sparse.issparse(values):
        values = values.tocsc()  # type: ignore[union-attr]
        entries = np.flatnonzero(np.isnan(values.data))
        candidates = np.unique(values.indptr.searchsorted(entries, "right") - 1).tolist()
    found = []
    for j in candidates:
        column, is_category = column_values(values, j), bool(schema.n_codes[j])
        is_missing = column == MISSING_CODE if is_category else np.isnan(column)
        if is_missing.any() and not is_missing.all():
            missing, present = np.flatnonzero(is_missing), np.flatnonzero(~is_missing)
            found.append(Gaps(j, is_category, missing, present, column[present]))
    return found


def _near_fillings(
    model: Any, X: Any, columns: list[Gaps], rough: list[Filling], top_k: int
) -> list[Filling]:
    """A row that shares no leaf with any donor keeps its rough filling."""
    leaves, fillings = find_leaves(model, X), []
    for gaps, (donors, means) in zip(columns, rough, strict=True):
        queries = leaves.take(gaps.missing, axis=1)
        weights = nearest(model, leaves.take(gaps.present, axis=1), top_k, queries)
        has_mates = np.diff(weights.indptr) > 0
        donors, means = donors.copy(), None if means is None else means.copy()
        if has_mates.any():
            donors[has_mates], near_means = _weigh(gaps, weights[has_mates])
            if means is not None:
                means[has_mates] = near_means
        fillings.append(Filling(donors, means))
    return fillings


def _rough_filling(gaps: Gaps) -> Filling:
    donor = _weigh(gaps, sparse.csr_array(np.ones((1, len(gaps.present))))).donors
    donors = donor.repeat(len(gaps.missing))
    medians = gaps.known[gaps.present.searchsorted(donors)].astype(float)
    return Filling(donors, None if gaps.is_category else medians)


def _weigh(gaps: Gaps, weights: sparse.csr_array) -> Filling:
    """`weights` has a column for each present row, and no empty row."""
    distinct, holders, ranks = np.unique(gaps.known, return_index=True, return_inverse=True)
    by_value = sparse.csr_array(
        (weights.data.copy(), ranks[weights.indices], weights.indptr.copy()),
        (weights.shape[0], len(distinct)),
    )
    by_value.sum_duplicates()
    if gaps.is_category:
        return Filling(gaps.present[holders[by_value.argmax(axis=1)]], None)
    by_value.data /= by_value.sum(axis=1).repeat(np.diff(by_value.indptr))
    halves = np.arange(by_value.shape[0]) + 0.5  # each row now adds 1 to the running sum
    middles = by_value.indices[np.cumsum(by_value.data).searchsorted(halves)]
    means = by_value @ distinct.astype(float)
    means = np.where(np.isfinite(means), means, distinct[middles])
    return Filling(gaps.present[holders[middles]], means)


def _positions(X: Any, schema: Schema) -> Any:
    return match_columns(as_table(X), schema.names, schema.n_columns, "the fitted model")


def _model_columns(X: Any, schema: Schema) -> Any:
    """Without a frame's further columns, which a refit would take for features."""
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    if not isinstance(frame, nw.DataFrame):
        return X
    return frame[:, list(_positions(X, schema))].to_native()


def _write(X: Any, schema: Schema, columns: list[Gaps], fillings: list[Filling]) -> Any:
    """A copy of X, of the same type and with the same dtypes, with the fillings in place."""
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    pairs = zip(columns, fillings, strict=True)
    if isinstance(frame, nw.DataFrame):
        positions, names = _positions(X, schema), frame.columns
        filled = [_fill(frame.get_column(names[positions[g.column]]), g, f) for g, f in pairs]
        return (frame.with_columns(filled) if filled else frame.clone()).to_native()
    if sparse.issparse(X):
        matrix = X.tocsc(copy=True)
        for gaps, (_, means) in pairs:
            matrix[gaps.missing, gaps.column] = means
        return matrix.asformat(X.format)
    array = X.copy() if isinstance(X, np.ndarray) else np.array(as_table(X).matrix)
    for gaps, (donors, means) in pairs:
        is_float = array.dtype.kind in "fO" and schema.kinds[gaps.column] == "number"
        array[gaps.missing, gaps.column] = means if is_float else array[donors, gaps.column]
    return array


def _fill(series: nw.Series[Any], gaps: Gaps, filling: Filling) -> nw.Series[Any]:
    sources = np.arange(len(series))
    sources[gaps.missing] = filling.donors
    series = series[sources]
    if filling.means is None or not series.dtype.is_float():
        return series
    return series.scatter(gaps.missing.tolist(), filling.means.astype(gaps.known.dtype))
