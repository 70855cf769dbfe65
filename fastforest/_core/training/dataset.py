"""The training data once it is read, and all that decides the trees grown on it."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastforest._core.sampling.sampler import Bag, Sampler
from fastforest._core.targets import Target
from fastforest._core.training.encoded import EncodedData
from fastforest._core.training.settings import Settings
from fastforest._core.trees.forest import Forest
from fastforest._core.trees.tree import Tree
from fastforest._data import Schema


@dataclass(frozen=True, eq=False)
class Dataset:
    """Checked and typed. Several fits can share one, and then share its rank coding."""

    schema: Schema
    encoded: EncodedData
    target: Target
    sample_weight: np.ndarray | None
    groups: np.ndarray | None
    fingerprint: int
    small_classes: list[np.ndarray] | None = None
    """Where the targets are not held: each small class's places among the rows with weight."""

    @property
    def n_rows(self) -> int:
        return len(self.encoded.targets)

    @property
    def classes(self) -> list[np.ndarray] | None:
        return self.target.classes


class TrainingSpec(NamedTuple):
    settings: Settings
    sampler: Sampler
    weights: np.ndarray | None
    """What each draw of a row carries into the criterion; see `plan_sampling`."""
    seeds: list[int]
    """One for each tree."""

    def assemble(self, trees: Iterable[Tree], n_codes: np.ndarray) -> Forest:
        """The forest of the trees that were grown from the seeds."""
        bags = tuple(Bag(self.sampler, seed) for seed in self.seeds)
        return Forest(tuple(trees), bags, self.settings.outputs, n_codes)
