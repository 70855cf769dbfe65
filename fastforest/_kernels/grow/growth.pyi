from collections.abc import Mapping
from typing import Any

import numpy as np

from ..base.arrays import Cancel
from ..encoding.ranks import Ranks

class TreeBuilder:
    def __init__(
        self,
        ranks: Ranks,
        targets: np.ndarray,
        width: int,
        rules: Mapping[str, Any],
        monotonic: np.ndarray | None,
        keeps_impurity: bool,
        cancel: Cancel,
        relabeler: tuple[str, np.ndarray, tuple[int, int]] | None = None,
    ) -> None: ...
    def force_paths(
        self, all_pairs_limit: int = ..., key_budget: int = ..., subtracts: bool = ...
    ) -> None: ...
    def counters(self) -> dict[str, int]: ...
    def grow(
        self, bags: tuple[tuple[int, np.ndarray, np.ndarray, np.ndarray | None], ...]
    ) -> list[tuple[Any, ...]]: ...
    def start(
        self, seed: int, rows: np.ndarray, draws: np.ndarray, weights: np.ndarray | None
    ) -> dict[str, Any]: ...
    def grow_branch(
        self, owner: TreeBuilder, task: dict[str, Any], once: bool
    ) -> tuple[np.ndarray, np.ndarray, list[dict[str, Any]]]: ...
    def finish(self, splits: np.ndarray, orders: np.ndarray) -> tuple[Any, ...]: ...
