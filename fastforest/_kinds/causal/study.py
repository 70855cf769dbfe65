"""The treatments and outcomes of the training rows: how they are read, and what is kept of them."""

from typing import Any, NamedTuple

import numpy as np

from fastforest._data.targets import LARGEST_TARGET, one_for_each_row, read_numbers


class Study(NamedTuple):
    """The training rows, in units in which the treatment and the outcome are at most about 1."""

    residuals: np.ndarray
    """Rows x 2: the centred treatment, and the centred outcome less `offset` times the first."""
    variances: np.ndarray | None
    """Of a continuous treatment, given the features."""
    expected: np.ndarray
    """The propensity, or a continuous treatment's mean given the features in the user's units."""
    offset: float
    """A first guess at the average effect. All slopes are taken from it."""
    unit: float
    """Of effects."""

    def effects(self, slopes: np.ndarray) -> np.ndarray:
        return (slopes + self.offset) * self.unit

    @property
    def treatment_variances(self) -> np.ndarray:
        return self.expected * (1 - self.expected) if self.variances is None else self.variances


def read_column(data: Any, n_rows: int, subject: str) -> np.ndarray:
    values = read_numbers(one_for_each_row(data, n_rows, subject), subject).ravel()
    if not (is_finite := np.abs(values) <= LARGEST_TARGET).all():
        row = is_finite.argmin()
        raise ValueError(
            f"Input {subject} contains NaN, infinity or a value too large: {values[row]} in row "
            f"{row}. Drop or fill such rows."
        )
    return values


def count_units(marks: np.ndarray, groups: np.ndarray | None) -> int:
    """The marked rows, or the groups that have any."""
    return int(np.count_nonzero(marks if groups is None else np.bincount(groups, marks)))


def check_arms(treatment: np.ndarray, has_weight: np.ndarray, groups: np.ndarray | None) -> None:
    """The spread of an arm, and so any standard error, cannot be told from one unit."""
    present = treatment[has_weight]
    for value in present.min(), present.max():
        if (count := count_units((treatment != value) & has_weight, groups)) < 2:
            unit = "row" if groups is None else "group"
            where = unit + " with weight" * (not has_weight.all()) + " but one" * count
            raise ValueError(
                f"treatment is {value:g} in every {where}, so its effect cannot be told. Include "
                f"at least two {unit}s of each arm."
            )


def mean(values: np.ndarray, weights: np.ndarray) -> float:
    """Without a dot product, whose last bits depend on the processor and the threads."""
    return float((values * weights).sum() / weights.sum())


def variance(values: np.ndarray, weights: np.ndarray) -> float:
    return mean(np.square(values - mean(values, weights)), weights)
