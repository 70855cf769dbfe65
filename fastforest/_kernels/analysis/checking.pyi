import numpy as np

def check_trees(
    extents: np.ndarray,
    nodes: np.ndarray,
    exact: np.ndarray,
    orders: np.ndarray,
    levels: np.ndarray,
    labels: np.ndarray,
    n_codes: np.ndarray,
    width: int,
) -> None: ...
