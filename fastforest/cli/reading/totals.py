"""Finds a row that is the sum of the others, whatever it is called."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from fastforest.cli.messages import warn
from fastforest.cli.reading.source import Source
from fastforest.cli.reading.text import Cells, is_number

ROUNDING = 1e-3
"""How far, as a share, a sum may be from that of the rounded cells which a file shows."""
FEW_TERMS, MANY_TERMS = 3, 20


class Totals:
    """Sums each column of numbers, and keeps each batch's row of the largest numbers."""

    def __init__(self, source: Source) -> None:
        self._source, self._moments = source, np.zeros((3, 1))
        self._candidates: dict[int, np.ndarray] = {}

    @np.errstate(all="ignore")
    def add(self, columns: Mapping[str, Cells], rows: Cells) -> None:
        *moments, largest = np.array([_summary(cells) for cells in columns.values()]).T
        self._moments = self._moments + moments
        at = int(np.bincount(largest.astype(int), moments[0] > 0).argmax())
        row = [cells[at].as_py() if is_number(cells) else 0 for cells in columns.values()]
        self._candidates[rows[at].as_py()] = np.nan_to_num(np.array(row, float))

    @np.errstate(all="ignore")
    def find(self, times: int = 1) -> int | None:
        """Most of its numbers are sums. Small ones are by chance, so one must dwarf the rest."""
        counts, sums, squares = self._moments
        for row, x in () if self._source.flags.keep_totals else self._candidates.items():
            is_sum = np.isclose(times * x, sums - x, ROUNDING, 0) & (x != 0)
            n_terms = np.max(counts - 1, where=is_sum & (2 * x * x > squares), initial=0)
            surplus = 2 * is_sum.sum() - np.count_nonzero(x)
            if surplus >= 0 and n_terms >= times * (FEW_TERMS if surplus else MANY_TERMS):
                return row
        return None

    def leave_out(self) -> int | None:
        """Reports the row. Subtotals show in that the others add up to twice the total."""
        label = self._source.label
        if row := self.find(times=2):
            raise ValueError(
                f"{label}, row {row} is a grand total, with subtotals among the other rows. "
                "Name them all in --skip-rows, or pass --keep-totals if they are data."
            )
        if row := self._source.named_total or self.find():
            warn(f"Left out row {row} of {label}: a total. Pass --keep-totals if it is data.")
        return row


def _summary(cells: Cells) -> tuple[Any, ...]:
    """The count, sum and sum of squares of the numbers, and the position of the largest."""
    if not is_number(cells):
        return 0, 0, 0, 0
    x = np.asarray(cells.cast(pa.float64(), safe=False).fill_null(0))
    x = x if np.isfinite(x.sum()) else np.where(np.isfinite(x), x, 0)
    return np.count_nonzero(x), x.sum(), (squares := x * x).sum(), int(squares.argmax())
