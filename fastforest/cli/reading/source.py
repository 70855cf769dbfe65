"""A table in a file: its column names, and its numbered rows in batches."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from fastforest.cli.messages import listed, quoted, rows_named, warn
from fastforest.cli.options import Flags
from fastforest.cli.reading.text import fold, group_by_fold

ROW = ""
"""The column of row numbers in every batch. No column of a file is read under this name."""
BATCH_ROWS, BATCH_CELLS = 1 << 17, 1 << 22
"""A batch ends at either: enough rows to spread a call's fixed cost, in some tens of megabytes."""


class Source:
    """`names` has one entry a column, "" where the header is blank."""

    label: str
    flags: Flags
    names: list[str]
    format: str
    separator: str | None = None
    """None where columns have types of their own."""
    advice = ""
    """What to try if a column is not found."""
    named_total: int | None = None
    """The last row read, if it says that it is a total. Its sums may be out of date."""

    def _blocks(self, columns: Sequence[str], whole: bool) -> Iterator[pa.Table]:
        raise NotImplementedError

    def batches(self, columns: Sequence[str], whole: bool = False) -> Iterator[pa.Table]:
        """The columns and `ROW`, in one batch if `whole`. Rows that are left out are reported."""
        self._left_out: dict[str, list[int]] = defaultdict(list)
        blocks, n_rows = [], 0
        for block in self._blocks(columns, whole):
            blocks.append(block)
            if (n_rows := n_rows + len(block)) >= self._batch_rows() and not whole:
                yield pa.concat_tables(blocks)
                blocks, n_rows = [], 0
        if n_rows:
            yield pa.concat_tables(blocks)
        for reason, rows in self._left_out.items():
            if rows:
                warn(f"Left out {rows_named(rows)} of {self.label}: {reason}.")

    def _batch_rows(self) -> int:
        return max(1, min(BATCH_ROWS, BATCH_CELLS // len(self.names)))

    def _leave_out(self, table: pa.Table, where: np.ndarray, reason: str) -> pa.Table:
        self._left_out[reason] += table[ROW].filter(where).to_pylist()
        return table.filter(~where) if where.any() else table

    def _numbered(self, table: pa.Table, rows: np.ndarray) -> pa.Table:
        skipped = np.zeros(len(rows), bool)
        for span in self.flags.skip_rows:
            skipped[slice(*rows.searchsorted([span.start, span.stop]))] = True
        return self._leave_out(table.append_column(ROW, [rows]), skipped, "--skip-rows says so")

    def refuse_rows(self, name: str, is_bad: np.ndarray, rows: Any, need: str) -> None:
        """Names the first of the `rows` whose value in this column is bad."""
        if is_bad.any():
            row = rows[is_bad.argmax()]
            raise ValueError(
                f"{self.label}, column {quoted(name)}, row {row}: the value must be {need}. "
                f"Mend it, or pass --skip-rows {row}."
            )

    @cached_property
    def _names_by_fold(self) -> dict[str, list[str]]:
        return group_by_fold(filter(None, self.names))

    def matches(self, name: str) -> list[str]:
        """The columns of just this name, or else of this name in another letter case."""
        alike = self._names_by_fold.get(fold(name), [])
        return [each for each in alike if each == name] or alike

    def find(self, name: str, purpose: str) -> str:
        if not (found := self.matches(name)):
            raise ValueError(
                f"{self.label} has no column {quoted(name)} for {purpose}. "
                f"Its columns are {listed(self.names)}.{self.advice}"
            )
        if len(found) > 1:
            raise ValueError(f"{self.label} has {len(found)} columns {quoted(name)}. Rename one.")
        return found[0]

    def find_all(self, values: Iterable[str], flag: str) -> list[str]:
        """The columns in a flag's values, each of which is a name or a list with commas."""
        lists = ([value] if self.matches(value) else value.split(",") for value in values)
        return list(dict.fromkeys(self.find(name, flag) for names in lists for name in names))
