"""What a tree is asked to be, with every parameter resolved to a number."""

from dataclasses import dataclass

import numpy as np

from fastforest._kernels.base.formats import ABSOLUTE, DEVIANCE, SQUARED

FORMULAS = {
    "gini": SQUARED,
    "entropy": DEVIANCE,
    "log_loss": DEVIANCE,
    "squared_error": SQUARED,
    "friedman_mse": SQUARED,
    "poisson": DEVIANCE,
    "absolute_error": ABSOLUTE,
}


@dataclass(frozen=True)
class Outputs:
    """What the values of a leaf mean."""

    formula: int
    sizes: tuple[int, ...]
    """The values that each output takes up: its classes, or 1 in regression."""
    of_classes: bool

    @property
    def width(self) -> int:
        return sum(self.sizes)

    def split(self, values: np.ndarray) -> list[np.ndarray]:
        """The last axis, output by output."""
        if len(self.sizes) == 1:
            return [values]
        return np.split(values, np.cumsum(self.sizes[:-1]), axis=-1)


@dataclass(frozen=True, eq=False)
class Settings:
    outputs: Outputs
    max_features: int
    max_features_per_tree: int
    random_cuts: bool = False
    max_depth: int = 2**31 - 1
    max_leaf_nodes: int = 0
    """0 for no limit."""
    min_samples_split: int = 2
    min_samples_leaf: int = 1
    min_weight_fraction_leaf: float = 0.0
    min_impurity_decrease: float = 0.0
    ccp_alpha: float = 0.0
    monotonic: np.ndarray | None = None
    """An int8 direction for each feature."""
    balance_each_bag: bool = False
    all_pairs_limit: int = -1
    """The largest node for the all-pairs kernel; -1 leaves it to the search. Tests force paths."""
