"""How a column's values are written, and the ways in which its cells can be taken."""

from typing import Any, NamedTuple

import pyarrow.compute as pc

from fastforest.cli.text import Cells


class Spelling(NamedTuple):
    convention: str = ""
    """A value of --decimal or --dates, or "" if the cells read the same under each."""
    thousands: bool = False
    unit: str = ""

    def describe(self) -> list[str]:
        words = {"comma": "decimal comma", "point": ""}.get(self.convention, self.convention)
        notes = words, "thousands separators" * self.thousands, self.unit and f"in {self.unit}"
        return [note for note in notes if note]


Readings = dict[Spelling, Any]
"""A column's values under each spelling that fits all of its cells: one, or two if in doubt."""


class CellError(ValueError):
    """No spelling fits the column. `fitting` is false for the cells that break the best one."""

    def __init__(self, *fitting: Cells, fault: str) -> None:
        super().__init__(fault)
        best = max(fitting, key=lambda mask: pc.sum(mask, min_count=0).as_py())
        self.row: int = pc.index(best, False).as_py()
