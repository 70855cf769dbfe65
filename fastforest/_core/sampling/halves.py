"""Honest bags: a few trees share half of the units, and each parts them for splits and leaves."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fastforest._core.sampling.sampler import Sampler
from fastforest._kernels.grow.sampling import draw_bag, tree_seed

SPLITS, LEAVES = 1, 2
"""What a tree uses a row of its half-sample for. 0 is neither."""


@dataclass(frozen=True, eq=False, kw_only=True)
class HalfSampler(Sampler):
    """A tree draws `n_draws` units of its half-sample, and is grown on half of those.

    Trees whose seeds have the same quotient by `trees_per_half` have the same half-sample. None
    of its rows is out of bag for them.
    """

    trees_per_half: int

    @cached_property
    def rows_per_bag(self) -> int:
        n_rows = self.n_units if self.groups is None else self.n_rows
        return max(1, n_rows * (self.n_draws // 2) // self.n_units)

    def sharing_halves(self, seeds: Sequence[int]) -> list[int]:
        """As many seeds, in runs that share a half-sample."""
        size = self.trees_per_half
        return [seeds[k - k % size] // size * size + k % size for k in range(len(seeds))]

    def held(self, seed: int) -> tuple[np.ndarray, np.ndarray]:
        return self.rows_of(*self._half(seed))

    def draw(self, seed: int) -> tuple[np.ndarray, np.ndarray]:
        places, ones = self._splitting(seed, self._drawn(seed))
        return self.with_weight(*self.rows_of(self._half(seed)[0].take(places), ones))

    def uses(self, seeds: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
        """The rows of one half-sample, and its trees x those rows of what each is used for."""
        half = self._half(seeds[0])[0]
        uses = np.zeros((len(seeds), len(half)), np.uint8)
        for seed, own in zip(seeds, uses, strict=True):
            drawn = self._drawn(seed)
            own[drawn] = LEAVES
            own[self._splitting(seed, drawn)[0]] = SPLITS
        numbers = np.arange(1, len(half) + 1, dtype=np.int32)
        rows, numbers = self.with_weight(*self.rows_of(half, numbers))
        return rows, uses if self.groups is None else uses.take(numbers - 1, axis=1)

    def _half(self, seed: int) -> tuple[np.ndarray, np.ndarray]:
        shared = tree_seed(seed // self.trees_per_half, 0)
        return draw_bag(shared, self.n_units, self.n_units // 2, False)

    def _drawn(self, seed: int) -> np.ndarray:
        """Places in the half-sample."""
        if self.n_draws == self.n_units // 2:
            return self._everything[0][: self.n_draws]
        return draw_bag(tree_seed(seed, 1), self.n_units // 2, self.n_draws, False)[0]

    def _splitting(self, seed: int, drawn: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        places, ones = draw_bag(seed, self.n_draws, self.n_draws // 2, False)
        return drawn.take(places), ones
