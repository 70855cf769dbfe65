import numpy as np

def tree_seed(forest_seed: int, index: int) -> int: ...
def alias_table(chances: np.ndarray) -> tuple[np.ndarray, np.ndarray]: ...
def draw_bag(
    seed: int,
    n_units: int,
    n_draws: int,
    replace: bool,
    table: tuple[np.ndarray, np.ndarray] | None = None,
) -> tuple[np.ndarray, np.ndarray]: ...

class StratifiedDraws:
    def __init__(
        self,
        n_units: int,
        n_draws: int,
        replace: bool,
        listed: np.ndarray,
        sizes: np.ndarray,
        draws: np.ndarray,
        repeats: np.ndarray,
        table: tuple[np.ndarray, ...] | None = None,
    ) -> None: ...
    def draw(self, seed: int) -> tuple[np.ndarray, np.ndarray]: ...

def thin_rows(
    seed: int, rows: np.ndarray, draws: np.ndarray, shares: np.ndarray
) -> tuple[np.ndarray, np.ndarray]: ...
def mark_rows(rows: np.ndarray, start: int, bits: np.ndarray) -> None: ...
