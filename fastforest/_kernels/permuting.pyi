from typing import Any

import numpy as np

from .arrays import Cancel
from .sides import Reader

def add_rises(
    reader: Reader,
    tree: Any,
    rows: np.ndarray,
    targets: np.ndarray,
    groups: np.ndarray,
    seed: int,
    rises: np.ndarray,
    cancel: Cancel,
) -> None: ...
