"""Any number of rows from one distribution, made block by block.

It is like the race's `blobs`, which has to be made whole and in float64.
"""

from pathlib import Path

import numpy as np

from benchmarks.data.problem import CLASSIFICATION, Problem

COLUMNS, INFORMATIVE, REDUNDANT, CLUSTERS = 28, 14, 6, 16
RANDOM_LABELS = 0.05
BLOCK_ROWS = 100_000


def _block(seed: int) -> tuple[np.ndarray, np.ndarray]:
    shape = np.random.default_rng(0)
    centres = shape.choice([-1, 1], (CLUSTERS, 1, INFORMATIVE))
    mixing = shape.uniform(-1, 1, (CLUSTERS, INFORMATIVE, INFORMATIVE)).astype(np.float32)
    echo = shape.uniform(-1, 1, (INFORMATIVE, REDUNDANT)).astype(np.float32)

    generator = np.random.default_rng(1 + seed)
    X = generator.standard_normal((CLUSTERS, BLOCK_ROWS // CLUSTERS, COLUMNS), np.float32)
    X[..., :INFORMATIVE] = X[..., :INFORMATIVE] @ mixing + centres
    X[..., -REDUNDANT:] = X[..., :INFORMATIVE] @ echo
    order = generator.permutation(BLOCK_ROWS)
    y = order // (BLOCK_ROWS // CLUSTERS) % 2
    flipped = generator.random(BLOCK_ROWS) < RANDOM_LABELS / 2
    return X.reshape(-1, COLUMNS)[order], y ^ flipped


def _fill(X: np.ndarray, y: np.ndarray) -> None:
    for start in range(0, len(y), BLOCK_ROWS):
        for whole, part in zip((X, y), _block(1 + start // BLOCK_ROWS), strict=True):
            whole[start : start + BLOCK_ROWS] = part[: len(y) - start]


def in_memory(rows: int) -> Problem:
    X, y = np.empty((rows, COLUMNS), np.float32), np.empty(rows, np.int64)
    _fill(X, y)
    return Problem(CLASSIFICATION, X, y, *_block(0))


def write_files(folder: Path, rows: int) -> None:
    X = np.lib.format.open_memmap(folder / "X.npy", "w+", np.float32, (rows, COLUMNS))
    y = np.lib.format.open_memmap(folder / "y.npy", "w+", np.int64, (rows,))
    _fill(X, y)
    X.flush()  # Or writing would go on during the timed fit.
    y.flush()


def mapped(folder: Path, rows: int) -> Problem:
    """The first rows of what `write_files` wrote, mapped read-only."""
    X, y = (np.load(folder / f"{name}.npy", mmap_mode="r")[:rows] for name in "Xy")
    return Problem(CLASSIFICATION, X, y, *_block(0))
