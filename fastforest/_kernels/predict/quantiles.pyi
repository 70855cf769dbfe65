import numpy as np

from fastforest._kernels.predict.mates import Mates

STANDING: np.dtype[np.void]

def find_quantiles(
    mates: Mates,
    weights: np.ndarray | None,
    sums: np.ndarray | None,
    leaves: np.ndarray,
    levels: np.ndarray,
) -> np.ndarray: ...
def sum_weights(mates: Mates, tree: int, weights: np.ndarray, sums: np.ndarray) -> None: ...
def add_standings(
    leaves: np.ndarray,
    n_leaves: int,
    in_bag: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray | None,
    groups: np.ndarray | None,
    standings: np.ndarray,
) -> None: ...
