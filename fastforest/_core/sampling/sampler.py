"""Which rows each tree gets. A bag is a function of the sampler and a seed, so none is stored."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fastforest._core.sampling.strata import Strata, rates_by_stratum
from fastforest._kernels.grow.sampling import StratifiedDraws, alias_table, draw_bag, thin_rows

SHARE_WITHOUT_REPLACEMENT = 0.632
"""As many distinct rows as a bootstrap has."""


@dataclass(frozen=True, eq=False)
class Sampler:
    """Draws units: rows, or whole groups of them."""

    n_rows: int
    n_draws: int
    """0 takes every unit once."""
    replace: bool = True
    units: np.ndarray | None = None
    """The int32 units that have any weight, if not all have."""
    chances: np.ndarray | None = None
    """Of each of those units, if not equal."""
    groups: np.ndarray | None = None
    """The int32 unit of each row."""
    weightless: np.ndarray | None = None
    """With groups: marks the rows that stay out of a bag even when their group is drawn."""
    fingerprint: int = 0
    """Of the table and targets whose rows these are."""
    strata: Strata | None = None
    """With them, `chances` count only within a stratum."""
    kept_shares: np.ndarray | None = None
    """With groups: each row's float32 chance of being used when its group is drawn."""
    sample_weight: np.ndarray | None = None
    """As `fit` was given it, for out-of-bag scores. Draws do not use it, and format 1 lacks it."""

    @cached_property
    def n_units(self) -> int:
        if self.units is not None:
            return len(self.units)
        return self.n_rows if self.groups is None else int(self.groups.max()) + 1

    @cached_property
    def _aliases(self) -> tuple[np.ndarray, np.ndarray] | None:
        return None if self.chances is None else alias_table(self.chances)

    @cached_property
    def _urns(self) -> StratifiedDraws:
        assert self.strata is not None
        table = None
        if self.chances is not None:
            listed = np.split(self.strata.listed, self.strata.sizes.cumsum()[:-1])
            tables = map(alias_table, rates_by_stratum(self.chances, listed))
            table = tuple(map(np.concatenate, zip(*tables, strict=True)))
        return StratifiedDraws(self.n_units, self.n_draws, self.replace, *self.strata, table)

    @cached_property
    def _everything(self) -> tuple[np.ndarray, np.ndarray]:
        return np.arange(self.n_units, dtype=np.int32), np.ones(self.n_units, np.int32)

    def __getstate__(self) -> dict[str, object]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    @cached_property
    def rows_per_bag(self) -> int:
        """About how many draws of rows a bag has."""
        if self.groups is None:
            return self.n_draws or self.n_units
        n_rows = self.n_rows if self.kept_shares is None else int(self.kept_shares.sum(dtype=float))
        return max(1, n_rows * (self.n_draws or self.n_units) // self.n_units)

    def held(self, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """The rows that are not out of bag, ascending, and how often each was drawn."""
        if self.n_draws == 0:
            units, draws = self._everything
        elif self.strata is not None:
            units, draws = self._urns.draw(seed)
        else:
            units, draws = draw_bag(seed, self.n_units, self.n_draws, self.replace, self._aliases)
        return self.rows_of(units, draws)

    def rows_of(self, units: np.ndarray, draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The rows at these ascending places among the units, and each one's unit's draws."""
        if self.units is not None:
            units = self.units.take(units)
        if self.groups is None:
            return units, draws
        by_group = np.zeros(units[-1] + 2, np.int32)
        by_group[units] = draws
        draws = by_group.take(self.groups, mode="clip")
        rows = np.flatnonzero(draws).astype(np.int32)
        return rows, draws.take(rows)

    def with_weight(self, rows: np.ndarray, draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Both lists, without the rows that have no weight."""
        if self.weightless is None:
            return rows, draws
        kept = ~self.weightless.take(rows)
        return rows[kept], draws[kept]

    def draw(self, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """The rows that the tree is grown on, ascending, and how often each was drawn."""
        rows, draws = self.with_weight(*self.held(seed))
        if self.kept_shares is None:
            return rows, draws
        thinned = thin_rows(seed, rows, draws, self.kept_shares)
        return thinned if len(thinned[0]) else (rows, draws)


class Bag(NamedTuple):
    sampler: Sampler
    seed: int


def count_draws(max_samples: float | None, n_rows: int, replace: bool) -> int:
    if max_samples is None:
        return n_rows if replace else max(1, round(SHARE_WITHOUT_REPLACEMENT * n_rows))
    is_count = isinstance(max_samples, int | np.integer)
    n_draws = int(max_samples) if is_count else max(1, int(min(max_samples * n_rows, 2.0**62)))
    most = 2**31 - 1 if replace else n_rows
    if n_draws > most:
        raise ValueError(
            f"max_samples={max_samples!r} asks for {n_draws:,} rows a tree, but with "
            f"replace={replace} at most {most:,} can be drawn."
        )
    return n_draws
