from collections.abc import Iterable

import numpy as np

from ..base.table import Table

class Router:
    def __init__(self, trees: Iterable[object], n_codes: np.ndarray, width: int) -> None: ...
    def add_sums(
        self, table: Table, start: int, stop: int, out: np.ndarray, in_bag: np.ndarray | None = None
    ) -> None: ...
    def means(self, table: Table) -> np.ndarray: ...
    def add_values(
        self, table: Table, start: int, stop: int, out: np.ndarray, in_bag: np.ndarray | None = None
    ) -> None: ...
    def find_leaves(
        self, table: Table, start: int, stop: int, out: np.ndarray, in_bag: np.ndarray | None = None
    ) -> None: ...
