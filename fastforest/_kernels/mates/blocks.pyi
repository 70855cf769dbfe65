import numpy as np

from ..base.arrays import Cancel
from .index import Mates

def scan_rows(
    mates: Mates,
    indexed: np.ndarray,
    asked: np.ndarray,
    homes: np.ndarray,
    top_k: int,
    are_own: bool,
    as_shares: bool,
    cancel: Cancel,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]: ...
