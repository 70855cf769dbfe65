import numpy as np

from .table import Table

class Reader:
    def __init__(self, table: Table, n_codes: np.ndarray, matrix: np.ndarray | None) -> None: ...

def round_rows(table: Table, start: int, stop: int, out: np.ndarray) -> None: ...
