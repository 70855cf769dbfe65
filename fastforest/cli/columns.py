"""Turns batches of a file's cells into typed columns, each spelled one way from first to last."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from fastforest._forest.threads import map_on_threads
from fastforest.cli.messages import quoted
from fastforest.cli.numbers import read_numbers
from fastforest.cli.sources import Source
from fastforest.cli.spelling import CellError, Readings, Spelling
from fastforest.cli.text import Cells, is_text, tidy
from fastforest.cli.times import read_dates, read_durations

READERS: dict[str, Callable[[Cells], Readings]] = {
    "number": read_numbers,
    "datetime": read_dates,
    "duration": read_durations,
}
FLAGS = {
    **dict.fromkeys(("point", "comma"), "--decimal"),
    **dict.fromkeys(("day-first", "month-first"), "--dates"),
}


@dataclass
class ColumnReader:
    """Reads the numbers, dates and durations of one pass over a file."""

    source: Source
    contents: Mapping[str, str]
    """What each column holds. Those of "text" are passed on as they are."""
    missing: Sequence[str] = ()
    conventions: Sequence[str | None] = ()
    """The values of --decimal and --dates."""
    trained: Mapping[str, Spelling] | None = None
    """How a model's training file spelled each column; None while training."""
    spellings: dict[str, Spelling] = field(default_factory=dict)
    """What the rows so far have shown."""
    _rows_read: int = 0

    def read(self, table: pa.Table, n_threads: int = 1) -> dict[str, Cells]:
        columns = {name: table[name] for name in self.contents}
        names = [name for name in columns if self.contents[name] != "text"]
        found = map_on_threads(lambda name: self._readings(name, columns[name]), names, n_threads)
        proven = {next(iter(readings)).convention for readings in found if len(readings) == 1}
        for name, readings in zip(names, found, strict=True):
            spelling = self._choose(name, columns[name], readings, proven)
            if is_text(columns[name]) and readings[spelling].null_count < len(table):
                self._record(name, spelling)
            columns[name] = readings[spelling]
        self._rows_read += len(table)
        return columns

    def _readings(self, name: str, cells: Cells) -> Readings:
        if not is_text(cells):
            return {Spelling(): cells}
        try:
            return READERS[self.contents[name]](
                tidy(cells, self.missing) if self.missing else cells
            )
        except CellError as error:
            value = quoted(cells[error.row].as_py().strip())
            or_text = f", or --categorical {quoted(name)} to read the column as text"
            raise ValueError(
                f"{self._place(name, error.row)}: {value} {error}. Mend it, or pass "
                f"--missing={value} if it means no value{or_text * (self.trained is None)}."
            ) from None

    def _choose(self, name: str, cells: Cells, readings: Readings, proven: set[str]) -> Spelling:
        """Where two spellings fit, the first piece of evidence that speaks for only one decides."""
        if len(readings) == 1:
            return next(iter(readings))
        trained = (self.trained or {}).get(name, Spelling())
        # Where semicolons part the cells, 1.234 is as likely to be over a thousand.
        plain = Spelling("point" if self.source.separator != ";" else "")
        for chosen in (
            [each for each in readings if each.convention in self.conventions],
            [each for each in readings if each.convention == self._so_far(name).convention],
            [each for each in readings if each.convention in proven],
            [each for each in readings if each[:2] == trained[:2]],
            [each for each in readings if each[:2] == plain[:2]],
        ):
            if len(chosen) == 1:
                return chosen[0]
        row = pc.index(pc.not_equal(*readings.values()), True).as_py()
        choices = (
            f"{FLAGS[each.convention]} {each.convention} for {values[row]}"
            for each, values in readings.items()
        )
        raise ValueError(
            f"{self._place(name, row)}: {quoted(cells[row])} can be read in two ways. "
            f"Pass {' or '.join(choices).replace(' 00:00:00', '')}."
        )

    def _so_far(self, name: str) -> Spelling:
        return self.spellings.get(name, Spelling())

    def _record(self, name: str, new: Spelling) -> None:
        old, place = self._so_far(name), f"{self.source.label}, column {quoted(name)}"
        if old.convention and new.convention not in ("", old.convention):
            flag = FLAGS[new.convention]
            raise ValueError(
                f"{place}: the first {self._rows_read:,} rows were read as with {flag} "
                f"{old.convention}, and later ones need {flag} {new.convention}. "
                "Pass that, or write them all one way."
            )
        trained = (self.trained or {}).get(name)
        # A bare 12 is in the model's dollars or kilograms, but 0.12 may stand for its 12%.
        unit = old.unit or (trained.unit if trained else new.unit)
        if new.unit != unit and ((new.unit and unit) or "%" in (new.unit, unit)):
            raise ValueError(
                f"{place}: the numbers are in {new.unit or 'no unit'}, where earlier ones were in "
                f"{unit or 'no unit'}. Convert them."
            )
        self.spellings[name] = Spelling(
            old.convention or new.convention, old.thousands or new.thousands, old.unit or new.unit
        )

    def _place(self, name: str, row: int) -> str:
        return f"{self.source.label}, column {quoted(name)}, data row {self._rows_read + row + 1:,}"
