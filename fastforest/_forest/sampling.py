"""Which rows each tree gets. A bag is a function of the sampler and a seed, so none is stored."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fastforest._kernels.sampling import alias_table, draw_bag

SHARE_WITHOUT_REPLACEMENT = 0.632
"""As many distinct rows as a bootstrap has."""
HEAVY_RATE = 2.0
"""Draws of a heavy row in a bag, on average and at most. It is then out of one bag in seven.

A weight in the criterion hardly moves a tree whose leaves are pure; being in the bag does. At 1,
balanced class weights gave a 10% minority 6% of the recall that no limit adds, and at 2, 68%.
"""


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

    @cached_property
    def n_units(self) -> int:
        if self.units is not None:
            return len(self.units)
        return self.n_rows if self.groups is None else int(self.groups.max()) + 1

    @cached_property
    def _aliases(self) -> tuple[np.ndarray, np.ndarray] | None:
        return None if self.chances is None else alias_table(self.chances)

    @cached_property
    def _everything(self) -> tuple[np.ndarray, np.ndarray]:
        return np.arange(self.n_units, dtype=np.int32), np.ones(self.n_units, np.int32)

    def __getstate__(self) -> dict[str, object]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    @property
    def rows_per_bag(self) -> int:
        """About how many draws of rows a bag has."""
        if self.groups is None:
            return self.n_draws or self.n_units
        return self.n_rows * (self.n_draws or self.n_units) // self.n_units

    def held(self, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """The rows that are not out of bag, ascending, and how often each was drawn."""
        if self.n_draws == 0:
            units, draws = self._everything
        else:
            units, draws = draw_bag(seed, self.n_units, self.n_draws, self.replace, self._aliases)
        if self.units is not None:
            units = self.units.take(units)
        if self.groups is None:
            return units, draws
        by_group = np.zeros(units[-1] + 2, np.int32)
        by_group[units] = draws
        draws = by_group.take(self.groups, mode="clip")
        rows = np.flatnonzero(draws).astype(np.int32)
        return rows, draws.take(rows)

    def draw(self, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """The rows that the tree is grown on, ascending, and how often each was drawn."""
        rows, draws = self.held(seed)
        if self.weightless is None:
            return rows, draws
        kept = ~self.weightless.take(rows)
        return rows[kept], draws[kept]


class Bag(NamedTuple):
    sampler: Sampler
    seed: int


def plan_sampling(
    n_rows: int,
    weights: np.ndarray | None,
    groups: np.ndarray | None,
    *,
    bootstrap: bool,
    replace: bool = True,
    max_samples: float | None = None,
) -> tuple[Sampler, np.ndarray | None]:
    """The sampler, and the weight that each draw of a row carries into the criterion.

    A row's expected influence on a tree is proportional to its weight. Rows are drawn in
    proportion up to `HEAVY_RATE`, so that each is still out of bag at times, and a heavier one
    carries the rest. Rows of weight zero are as good as absent.
    """
    weightless = None if weights is None or weights.all() else weights == 0
    units = None if weightless is None else np.flatnonzero(~weightless).astype(np.int32)
    n_active = n_rows if units is None else len(units)
    if not bootstrap:
        is_unit = weights is None or bool((weights == 1).all())
        return Sampler(n_rows, 0, False, units), None if is_unit else weights
    n_draws = count_draws(max_samples, n_active, replace)
    if groups is not None:
        units = None if units is None else np.unique(groups[units])
        n_groups = int(groups.max()) + 1 if units is None else len(units)
        n_draws = max(1, round(n_draws * n_groups / n_active))
        return Sampler(n_rows, n_draws, replace, units, None, groups, weightless), weights
    if weights is None or not replace:
        return Sampler(n_rows, n_draws, replace, units), weights
    active = weights if units is None else weights[units]
    if active.min() == active.max():
        return Sampler(n_rows, n_draws, replace, units), None
    rates = weights / active.max()
    rates *= n_draws / rates.sum()
    limit = max(HEAVY_RATE, n_draws / n_active)
    chances = np.minimum(rates if units is None else rates[units], limit)
    sampler = Sampler(n_rows, max(1, round(chances.sum())), replace, units, chances)
    return sampler, np.maximum(rates / limit, 1) if rates.max() > limit else None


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
