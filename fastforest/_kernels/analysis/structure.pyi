import numpy as np

def preorder(nodes: np.ndarray, root: int) -> tuple[np.ndarray, np.ndarray, int]: ...
def fold_up(
    sources: np.ndarray,
    rights: np.ndarray,
    depth: int,
    labels: np.ndarray | None,
    stored: np.ndarray,
    impurities: np.ndarray | None,
    weights: np.ndarray,
    counts: np.ndarray,
    criterion: int,
    of_classes: bool,
    values: np.ndarray,
    places: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]: ...
def worthwhile_splits(rights: np.ndarray, gains: np.ndarray, cost: float) -> np.ndarray: ...
def path_lengths(rights: np.ndarray) -> np.ndarray: ...
def trace_paths(
    rights: np.ndarray, leaves: np.ndarray, places: np.ndarray, nodes: np.ndarray, first: int
) -> None: ...
