"""The training data as an estimator has read it, and the plan for growing trees on it."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastforest._core.sampling.sampler import Sampler
from fastforest._core.training.encoded import EncodedData
from fastforest._core.training.settings import Settings
from fastforest._data import Schema


@dataclass(frozen=True, eq=False)
class Dataset:
    """Checked and typed. Several fits can share one, and then share its rank coding."""

    schema: Schema
    encoded: EncodedData
    classes: list[np.ndarray] | None
    """For each output; None in regression."""
    sample_weight: np.ndarray | None
    groups: np.ndarray | None
    fingerprint: int
    small_classes: list[np.ndarray] | None = None
    """Where the targets are not held: each small class's places among the rows with weight."""

    @property
    def n_rows(self) -> int:
        return len(self.encoded.targets)


class TrainingSpec(NamedTuple):
    """With the dataset, all that decides the new trees: the arguments of `grow_trees`."""

    settings: Settings
    sampler: Sampler
    weights: np.ndarray | None
    seeds: list[int]
