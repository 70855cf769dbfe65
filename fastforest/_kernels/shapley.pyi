from typing import Any

import numpy as np

from .arrays import Cancel
from .sides import Reader

def most_features(tree: Any, sources: np.ndarray, rights: np.ndarray, n_columns: int) -> int: ...
def fill_tiles(reader: Reader, start: int, stop: int, tiles: np.ndarray) -> None: ...
def add_values(
    reader: Reader,
    tree: Any,
    shape: Any,
    rule: tuple[np.ndarray, np.ndarray],
    start: int,
    stop: int,
    tiles: np.ndarray,
    out: np.ndarray,
    cancel: Cancel,
) -> None: ...
