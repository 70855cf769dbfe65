"""The training data as an estimator has read it, and the plan for growing trees on it."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastforest._data import Schema
from fastforest._forest.sampling import Sampler
from fastforest._forest.settings import Settings
from fastforest._forest.training import Training


@dataclass(frozen=True, eq=False)
class Examples:
    """Checked and typed. Several fits can share one, and then share its rank coding."""

    schema: Schema
    training: Training
    classes: list[np.ndarray] | None
    """For each output; None in regression."""
    sample_weight: np.ndarray | None
    groups: np.ndarray | None
    fingerprint: int
    small_classes: list[np.ndarray] | None = None
    """Where the targets are not held: each small class's places among the rows with weight."""

    @property
    def n_rows(self) -> int:
        return len(self.training.targets)


class Plan(NamedTuple):
    """With the examples, all that decides the new trees: the arguments of `grow_trees`."""

    settings: Settings
    sampler: Sampler
    weights: np.ndarray | None
    seeds: list[int]
