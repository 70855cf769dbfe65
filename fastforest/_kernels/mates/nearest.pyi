import numpy as np

from ..base.arrays import Cancel
from .index import Mates

SHARE_UNIT: float

def nearest_rows(
    mates: Mates,
    indexed: np.ndarray,
    queries: np.ndarray,
    top_k: int,
    first_own: int,
    as_shares: bool,
    cancel: Cancel,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]: ...
