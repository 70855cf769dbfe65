"""What a tree is asked to be, with every parameter resolved to a number."""

from dataclasses import dataclass

import numpy as np

from fastforest._core.trees.outputs import Outputs


@dataclass(frozen=True, eq=False)
class Settings:
    outputs: Outputs
    max_features: int
    max_features_per_tree: int
    random_cuts: bool = False
    hides_levels: bool = True
    """Whether a tree learns what to say of a new level, by taking some rows for such."""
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
