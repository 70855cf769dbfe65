from collections.abc import Sequence

import numpy as np

class Mates:
    def __init__(self, n_leaves: Sequence[int], n_rows: int) -> None: ...
    def fill(self, tree: int, leaves: np.ndarray) -> None: ...
