"""The data that trees are grown on, in the form that the kernels take."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from fastforest._core.training.coding import code_table
from fastforest._core.trees.outputs import Outputs, class_columns
from fastforest._data import Values, sparse, take_rows
from fastforest._kernels.encoding.ranks import Ranks

SAFE_EXPONENT = 200
"""Search multiplies up to four weights, or two targets and two weights, within a double."""


class Relabeler(NamedTuple):
    """A kernel that decides the splits, by giving each node's rows new targets and weights."""

    name: str
    """A key of the kernels' `RELABELERS`."""
    data: np.ndarray
    """Rows x the float64 columns that it reads."""
    min_group_rows: tuple[int, int] = (0, 0)
    """Of each of its two groups of rows, in a child."""


@dataclass(frozen=True, eq=False)
class EncodedData:
    values: Values
    n_codes: np.ndarray
    targets: np.ndarray
    """Rows x outputs: int32 class codes, or float64."""
    relabeler: Relabeler | None = None
    """With one, the targets only fill the leaves."""
    _ranks: dict[bool, Ranks] = field(default_factory=dict, repr=False)

    def __post_init__(self) -> None:
        if sparse.issparse(self.values):
            object.__setattr__(self, "values", self.values.tocsc())  # type: ignore[union-attr]

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return EncodedData, (self.values, self.n_codes, self.targets, self.relabeler)

    def ranks(self, random_cuts: bool, n_threads: int) -> Ranks:
        """Coded on first use, so that several fits can share them."""
        if random_cuts not in self._ranks:
            self._ranks[random_cuts] = code_table(self.values, self.n_codes, random_cuts, n_threads)
        return self._ranks[random_cuts]

    @property
    def is_coded(self) -> bool:
        return bool(self._ranks)

    def take(self, rows: np.ndarray) -> "EncodedData":
        values, targets = take_rows(self.values, rows), self.targets.take(rows, 0)
        relabeler = self.relabeler and self.relabeler._replace(data=self.relabeler.data[rows])
        return EncodedData(values, self.n_codes, targets, relabeler)


def kernel_targets(targets: np.ndarray, outputs: Outputs) -> tuple[np.ndarray, float]:
    """Labels, numbered through all outputs, or numbers; and their unit."""
    if not outputs.of_classes:
        exponent = math.frexp(max(targets.max(), -targets.min()))[1]
        excess = exponent - min(max(exponent, -SAFE_EXPONENT), SAFE_EXPONENT)
        return np.ldexp(targets, -excess) if excess else targets, math.ldexp(1, excess)
    if len(outputs.sizes) == 1:
        return targets, 1.0
    return class_columns(targets, outputs.sizes).astype(np.int32), 1.0


def kernel_weights(weights: np.ndarray | None) -> tuple[np.ndarray | None, float]:
    """Weights of at most 2, by an exact change of unit, and none so small that it underflows."""
    if weights is None:
        return None, 1.0
    exponent = math.frexp(weights.max())[1] - 1
    return np.maximum(np.ldexp(weights, -exponent), 2.0**-SAFE_EXPONENT), math.ldexp(1, exponent)
