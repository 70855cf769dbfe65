import numpy as np

def count_pairs(
    times: np.ndarray, events: np.ndarray, ranks: np.ndarray, weights: np.ndarray
) -> tuple[float, float]: ...
