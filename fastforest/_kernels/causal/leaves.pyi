import numpy as np

def fill_leaves(
    sources: np.ndarray,
    rights: np.ndarray,
    leaves: np.ndarray,
    uses: np.ndarray,
    residuals: np.ndarray,
    weights: np.ndarray | None,
) -> tuple[np.ndarray, np.ndarray]: ...
