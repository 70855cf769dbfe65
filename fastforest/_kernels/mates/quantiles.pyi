import numpy as np

from .index import Mates

def find_quantiles(
    mates: Mates,
    weights: np.ndarray | None,
    sums: np.ndarray | None,
    leaves: np.ndarray,
    levels: np.ndarray,
) -> np.ndarray: ...
def sum_weights(mates: Mates, tree: int, weights: np.ndarray, sums: np.ndarray) -> None: ...
