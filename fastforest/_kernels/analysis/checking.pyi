import numpy as np

def check_trees(
    extents: np.ndarray,
    compact_nodes: np.ndarray,
    nodes: np.ndarray,
    exact: np.ndarray,
    orders: np.ndarray,
    levels: np.ndarray,
    n_codes: np.ndarray,
) -> None: ...
