import numpy as np

OOB_RANK: np.dtype[np.void]

def add_oob_ranks(
    leaves: np.ndarray,
    n_leaves: int,
    in_bag: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray | None,
    groups: np.ndarray | None,
    ranks: np.ndarray,
) -> None: ...
