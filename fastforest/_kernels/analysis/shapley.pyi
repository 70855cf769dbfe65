from typing import Any

import numpy as np

from ..base.arrays import Cancel
from ..trees.sides import Reader

def add_values(
    reader: Reader,
    tree: Any,
    rule: tuple[np.ndarray, np.ndarray],
    start: int,
    stop: int,
    tiles: np.ndarray,
    out: np.ndarray,
    cancel: Cancel,
) -> None: ...
