"""Sparse matrices, checked and put in canonical form without touching the caller's arrays."""

from __future__ import annotations

from typing import Any

import numpy as np

from .. import sparse
from .doubles import fits_double
from .from_numpy import native_numbers


def read_sparse(X: Any) -> sparse.csr_array | sparse.csc_array:
    """CSR or CSC with sorted, unique, in-range indices. It shares X's arrays where it can."""
    if X.dtype.kind == "c":
        raise ValueError("Complex data not supported: pass the real and imaginary parts of X.")
    if X.format not in ("csr", "csc"):
        X = _to_csr(X)
    _check_structure(X)

    # A new object, so that no cached claim to be sorted is believed.
    container = sparse.csr_array if X.format == "csr" else sparse.csc_array
    stored = X.indptr[-1]
    parts = (native_numbers(X.data[:stored]), X.indices[:stored], X.indptr)
    matrix = container(tuple(np.require(part, None, ["C", "A"]) for part in parts), shape=X.shape)
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    if not fits_double(matrix.data):
        raise ValueError(
            "Sparse X holds integers past 2**53, which float64 would round. "
            "Pass it dense to keep them exact, or accept the rounding with X.astype(float)."
        )
    matrix.data = matrix.data.astype(np.result_type(matrix.dtype, np.float32), copy=False)
    return matrix


def _to_csr(X: Any) -> Any:
    # SciPy's converters trust the indices, so those are checked first.
    if X.format == "coo":
        X = sparse.coo_array((X.data, (X.row, X.col)), shape=X.shape)
    elif X.format == "bsr":
        X = X.copy()
        X.check_format(full_check=True)
    return X.tocsr()


def _check_structure(X: Any) -> None:
    n_lines, line_length = X.shape if X.format == "csr" else X.shape[::-1]
    starts, indices = X.indptr, X.indices
    if starts.dtype.kind != "i" or indices.dtype.kind != "i":
        fault = "its indices or indptr are not signed integers"
    elif starts.shape != (n_lines + 1,) or indices.ndim != 1 or indices.shape != X.data.shape:
        fault = "the lengths of its data, indices and indptr do not agree"
    elif starts[0] != 0 or starts[-1] > len(indices) or (starts[1:] < starts[:-1]).any():
        fault = "its indptr does not rise from 0 to the number of stored values"
    elif len(used := indices[: starts[-1]]) and (used.min() < 0 or used.max() >= line_length):
        fault = f"it has indices outside 0 to {line_length - 1}"
    else:
        return
    raise ValueError(f"Sparse X is malformed: {fault}. Rebuild the matrix.")
