"""The fourteen main data sets as float32 arrays that every library accepts.

For the open tables as they come, see `open_tables.load_frames`.
"""

from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.data import synthetic
from benchmarks.data.open_tables import OPEN_TABLES, data_folder, load_frames
from benchmarks.data.problem import Problem, as_float32, fill_gaps
from benchmarks.harness import replacing

# Raise the number when a loader changes, so that no stale arrays are read.
CACHE_FOLDER = "prepared-1"
ARRAYS = ("X_train", "y_train", "X_test", "y_test")
SYNTHETIC = {
    "blobs": lambda: synthetic.blobs(200_000),
    "friedman": lambda: synthetic.friedman(100_000),
}
CREDITS = {name: table.credit for name, table in OPEN_TABLES.items()} | {
    "blobs": "Synthetic, from scikit-learn's `make_classification`",
    "friedman": "Synthetic (Friedman, 1991), from scikit-learn's `make_friedman1`",
}
DATASETS = tuple(CREDITS)


def load_arrays(name: str, data_dir: Path | None = None) -> Problem:
    """The data set with categories as codes and gaps filled. Open tables are cached."""
    if name in SYNTHETIC:
        return SYNTHETIC[name]()
    cache = data_folder(data_dir) / CACHE_FOLDER / f"{name}.npz"
    if not cache.exists():
        problem = fill_gaps(load_frames(name, data_dir).with_features(_as_codes))
        with replacing(cache) as scratch:
            np.savez(scratch, **{array: getattr(problem, array) for array in ARRAYS})
    with np.load(cache) as arrays:
        return Problem(OPEN_TABLES[name].task, **arrays)


def _as_codes(frame: Any) -> np.ndarray:
    codes = {
        column: frame[column].cat.codes.where(frame[column].notna())
        for column in frame.select_dtypes("category")
    }
    return as_float32(frame.assign(**codes))
