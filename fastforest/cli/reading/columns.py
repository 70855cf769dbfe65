"""Turns batches of a file's cells into typed columns, each spelled one way from first to last."""

import re
from collections.abc import Mapping

import pyarrow as pa
import pyarrow.compute as pc

from fastforest._core.threads import map_on_threads
from fastforest.cli.messages import quoted
from fastforest.cli.options import CONVENTIONS, Spelling
from fastforest.cli.reading import text
from fastforest.cli.reading.numbers import read_numbers, spellings_of
from fastforest.cli.reading.source import ROW, Source
from fastforest.cli.reading.text import Cells, Readings
from fastforest.cli.reading.times import read_dates, read_durations

READERS = {"number": read_numbers, "datetime": read_dates, "duration": read_durations}


class ColumnReader:
    """Reads the numbers, dates and durations of one pass over a file, and passes on the rest.

    `trained` is how a model's training file spelled each column, and None while training.
    """

    def __init__(
        self,
        source: Source,
        contents: Mapping[str, str],
        trained: Mapping[str, Spelling] | None = None,
    ) -> None:
        self._source, self._flags, self._contents = source, source.flags, contents
        self._trained, self._is_training = trained or {}, trained is None
        self.spellings: dict[str, Spelling] = {}

    def read(self, table: pa.Table) -> dict[str, Cells]:
        columns = {name: table[name] for name in self._contents}
        names = [name for name in columns if self._contents[name] in READERS]
        names = [name for name in names if text.is_text(table[name])]
        found = map_on_threads(lambda name: self._readings(name, table), names, pa.cpu_count())
        proven = {next(iter(readings)).convention for readings in found if len(readings) == 1}
        for name, readings in zip(names, found, strict=True):
            spelling = self._choose(name, table, readings, proven - {""})
            if (values := readings[spelling]).null_count < len(table):
                self._record(name, table, values, spelling)
            columns[name] = values
        return {name: self._without_missing(cells) for name, cells in columns.items()}

    def _without_missing(self, cells: Cells) -> Cells:
        """A number in --missing stands for its value, however a cell spells it."""
        for marker in self._flags.missing if text.is_number(cells) else ():
            number = text.cast_all(pa.array([marker.replace(",", ".")]), pa.float64())
            if value := number and text.cast_all(number, cells.type):
                cells = text.blank(cells, pc.equal(cells, value[0]))
        return cells

    def _readings(self, name: str, table: pa.Table) -> Readings:
        cells, missing = table[name], self._flags.missing
        try:
            read = READERS[self._contents[name]]
            return read(text.without_gaps(cells, missing) if missing else cells, self._flags)
        except text.CellError as error:
            row, fault = error.args
            cell = quoted(str(cells[row]).strip())
            ways = f"--missing={cell} if it means no value, or --skip-rows {table[ROW][row]}"
            ways += f", or --categorical {quoted(name)} to read it as text" * self._is_training
            raise self._error(name, table, row, f"{fault}. Mend it, or pass {ways}") from None

    def _choose(self, name: str, table: pa.Table, readings: Readings, proven: set[str]) -> Spelling:
        """Where two spellings fit, the first piece of evidence that speaks for only one decides."""
        told = {getattr(self._flags, flag) for flag in CONVENTIONS}
        earlier = {self.spellings.get(name, Spelling()).convention} - {""}
        # Where semicolons part the cells, 1.234 is as likely to be over a thousand.
        plain = [Spelling()[:2], *[Spelling("point")[:2]] * (self._source.separator != ";")]
        for chosen in (
            list(readings),
            [each for each in readings if each.convention in told],
            [each for each in readings if each.convention in earlier],
            [each for each in readings if each.convention in proven],
            [each for each in readings if each[:2] == self._trained.get(name, Spelling())[:2]],
            [each for each in readings if each[:2] in plain],
        ):
            if len(chosen) == 1:
                return chosen[0]
        first, *others = readings.values()
        row = max(pc.index(pc.not_equal(first, other), True).as_py() for other in others)
        ways = " or ".join(f"{each.flag} for {values[row]}" for each, values in readings.items())
        ways = re.sub(r"(-\d\d) 00:00:00", r"\1", ways)
        count = "two" if len(others) == 1 else "three"
        raise self._error(name, table, row, f"can be read in {count} ways. Pass {ways}")

    def _record(self, name: str, table: pa.Table, values: Cells, new: Spelling) -> None:
        """Holds a batch to the convention of earlier ones, and to the unit of training."""
        old, row = self.spellings.get(name, new), pc.index(values.is_valid(), True).as_py()
        unit = old.unit if self._is_training else self._trained.get(name, Spelling()).unit
        if old.convention and new.convention not in ("", old.convention):
            fault = f"is among rows that need {new.flag}, but earlier ones got {old.flag}"
            raise self._error(name, table, row, f"{fault}. Pass one, or write them all one way")
        if new.unit not in spellings_of(unit) and name not in self._flags.numeric:
            found, usual = (quoted(each) if each else "no unit" for each in (new.unit, unit))
            way = f"Convert the column, or pass --numeric {quoted(name)} to go by the numbers alone"
            raise self._error(name, table, row, f"has {found}, and training had {usual}. {way}")
        self.spellings[name] = Spelling(
            old.convention or new.convention, old.thousands or new.thousands, unit
        )

    def _error(self, name: str, table: pa.Table, row: int, fault: str) -> ValueError:
        place = f"{self._source.label}, column {quoted(name)}, row {table[ROW][row]}"
        return ValueError(f"{place}: {quoted(str(table[name][row]).strip())} {fault}.")
