from typing import Any

import numpy as np

from ..base.arrays import Cancel
from ..trees.sides import Reader

def add_rises(
    reader: Reader,
    tree: Any,
    rows: np.ndarray,
    groups: np.ndarray,
    seed: int,
    cancel: Cancel,
    targets: np.ndarray,
    mean_target: np.ndarray,
    weights: np.ndarray,
    folds: np.ndarray,
    offsets: np.ndarray,
    rises: np.ndarray,
) -> None: ...
def find_moves(
    reader: Reader, tree: Any, rows: np.ndarray, groups: np.ndarray, seed: int, cancel: Cancel
) -> np.ndarray: ...
def mean_products(
    tree: Any,
    leaves: np.ndarray,
    is_skipped: np.ndarray,
    vectors: np.ndarray,
    constants: np.ndarray,
) -> np.ndarray: ...
