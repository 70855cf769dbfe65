"""Plans a sampler: how often each row is drawn, and from which strata."""

from dataclasses import dataclass
from dataclasses import replace as with_changes

import numpy as np

from fastforest._core.sampling.rates import (
    Rates,
    chances_of,
    class_rates,
    group_rates,
    weighted_rates,
)
from fastforest._core.sampling.sampler import Sampler, count_draws
from fastforest._core.sampling.strata import (
    Strata,
    alike_groups,
    are_even,
    can_be_fixed,
    count_labels,
    count_repeats,
    members,
    rates_by_stratum,
    small_classes,
)

FEWEST_ROUNDED = 4
"""Rounding fewer draws of a stratum would change its weight by over an eighth."""


@dataclass(frozen=True, eq=False)
class Bagging:
    """How bags are drawn from rows that all have weight."""

    n_rows: int
    replace: bool
    max_samples: float | None
    weights: np.ndarray | None = None
    """None if they are equal."""
    labels: np.ndarray | None = None
    """A classifier's code for each row, if they are all at hand."""
    small_classes: list[np.ndarray] | None = None
    """In place of `labels`, what `small_classes` gives for them."""
    class_draws: np.ndarray | None = None
    """In place of `max_samples`, the draws from each class."""

    def of_rows(self) -> tuple[Sampler, np.ndarray | None]:
        """The sampler, and the weight that each draw of a row carries into the criterion."""
        if self.class_draws is not None:
            return self._of_each_class(self.class_draws)
        listed = self.small_classes or ([] if self.labels is None else small_classes(self.labels))
        if self.weights is None:
            return self._sampler(self.n_rows, self._n_draws(), None, listed), None
        drawn, influence = self._rates()
        return self._sampler(self.n_rows, drawn.sum(), drawn, listed), _carried(influence, drawn)

    def of_groups(self, groups: np.ndarray) -> tuple[Sampler, np.ndarray | None]:
        """As `of_rows`. A row that is lighter than its group is used in only some of its bags."""
        n_groups, is_even = int(groups.max()) + 1, self.weights is None and self.class_draws is None
        listed = [] if self.labels is None else alike_groups(self.labels, groups, not is_even)
        if is_even:
            sampler = self._sampler(
                n_groups, self._n_draws() * n_groups / self.n_rows, None, listed
            )
            return with_changes(sampler, n_rows=self.n_rows, groups=groups), None
        drawn, influence = self._rates()
        if self.class_draws is None:
            ordinary = self._n_draws() / self.n_rows
        else:
            assert self.labels is not None
            counts = np.bincount(self.labels, minlength=len(self.class_draws))
            ordinary = (self.class_draws / np.maximum(counts, 1)).max()
        rates = group_rates(Rates(drawn, influence), groups, ordinary)
        shares = np.minimum(drawn / rates.take(groups), 1).astype(np.float32)
        sampler = with_changes(
            self._sampler(n_groups, rates.sum(), rates, listed),
            n_rows=self.n_rows,
            groups=groups,
            kept_shares=None if shares.min() == 1 else shares,
        )
        return sampler, _carried(influence, np.minimum(drawn, rates.take(groups)))

    def _n_draws(self) -> int:
        return count_draws(self.max_samples, self.n_rows, self.replace)

    def _rates(self) -> Rates:
        if self.class_draws is not None:
            assert self.labels is not None
            return class_rates(self.weights, self.labels, self.class_draws, self.replace)
        assert self.weights is not None
        return weighted_rates(self.weights, self._n_draws(), self.replace)

    def _of_each_class(self, class_draws: np.ndarray) -> tuple[Sampler, np.ndarray | None]:
        assert self.labels is not None
        counts = count_labels(self.labels)
        marks = counts > 0
        marks[counts.argmax()] = False
        draws = class_draws[[*np.flatnonzero(marks), counts.argmax()]].astype(float)
        listed = members(self.labels, counts, marks)
        if self.weights is None:
            return self._stratified(self.n_rows, listed, draws, None), None
        drawn, influence = self._rates()
        return self._stratified(self.n_rows, listed, draws, drawn), _carried(influence, drawn)

    def _sampler(
        self, n_units: int, n_draws: float, rates: np.ndarray | None, listed: list[np.ndarray]
    ) -> Sampler:
        if rates is not None:
            listed = [units for units in listed if can_be_fixed(rates.take(units), self.replace)]
        if not listed:
            return self._stratified(n_units, [], np.array([n_draws]), rates)
        sizes = _sizes(n_units, listed)
        if rates is None:
            draws = sizes * n_draws / n_units
        else:
            draws = np.array([part.sum() for part in rates_by_stratum(rates, listed)])
        if self.max_samples is None or n_units < self.n_rows:  # the total need not be exact
            whole = np.rint(draws) if self.replace else np.minimum(np.rint(draws), sizes - 1)
            draws = np.where(draws >= (1 if rates is None else FEWEST_ROUNDED), whole, draws)
        return self._stratified(n_units, listed, draws, rates)

    def _stratified(
        self, n_units: int, listed: list[np.ndarray], draws: np.ndarray, rates: np.ndarray | None
    ) -> Sampler:
        parts: list[np.ndarray] | list[None] = [None] * len(draws)
        chances = strata = None
        if rates is not None:
            parts = rates_by_stratum(rates, listed) if listed else [rates]
            chances = None if all(map(are_even, parts)) else chances_of(rates, self.replace)
        if listed:
            sizes = _sizes(n_units, listed)
            each = zip(sizes.tolist(), draws.tolist(), parts, strict=True)
            repeats = [count_repeats(*stratum) if self.replace else 0 for stratum in each]
            strata = Strata(
                np.concatenate(listed, dtype=np.int32),
                sizes[:-1].astype(np.int32),
                draws,
                np.array(repeats, np.int32),
            )
        n_draws = max(1, round(draws.sum()))
        return Sampler(n_units, n_draws, self.replace, chances=chances, strata=strata)


def _sizes(n_units: int, listed: list[np.ndarray]) -> np.ndarray:
    sizes = list(map(len, listed))
    return np.array([*sizes, n_units - sum(sizes)], np.int64)


def _carried(influence: np.ndarray, drawn: np.ndarray) -> np.ndarray | None:
    carried = influence / drawn
    return None if are_even(carried) else carried


def plan_sampling(
    bagging: Bagging, groups: np.ndarray | None, has_weight: np.ndarray | None
) -> tuple[Sampler, np.ndarray | None]:
    """The sampler of a whole table, and the weight that each draw of a row carries.

    `bagging` describes the rows that `has_weight` marks, or all. The others are as good as absent.
    """
    if has_weight is None:
        return bagging.of_rows() if groups is None else bagging.of_groups(groups)

    def for_all_rows(values: np.ndarray, other: float) -> np.ndarray:
        whole = np.full(len(has_weight), other, values.dtype)
        whole[has_weight] = values
        return whole

    if groups is None:
        units, (sampler, carried) = np.flatnonzero(has_weight), bagging.of_rows()
    else:
        units, places = np.unique(groups[has_weight], return_inverse=True)
        sampler, carried = bagging.of_groups(places)
    sampler = with_changes(
        sampler,
        n_rows=len(has_weight),
        units=units.astype(np.int32),
        groups=groups,
        weightless=None if groups is None else ~has_weight,
        kept_shares=None if sampler.kept_shares is None else for_all_rows(sampler.kept_shares, 0),
    )
    return sampler, None if carried is None else for_all_rows(carried, carried.min())
