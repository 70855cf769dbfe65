from collections.abc import Sequence

import numpy as np

STEP: np.dtype

class Curves:
    def __init__(
        self, n_leaves: Sequence[int], steps: Sequence[np.ndarray], n_times: int, of_survival: bool
    ) -> None: ...
    def fill_means(self, leaves: np.ndarray, columns: np.ndarray, means: np.ndarray) -> None: ...
    def find_first_times(self, leaves: np.ndarray, level: float) -> np.ndarray: ...
