"""Reads a file's rows as a model's training rows were read."""

from collections.abc import Generator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import reduce

import pyarrow as pa
import pyarrow.compute as pc

from fastforest._data import Schema
from fastforest.cli.messages import counted, listed, warn
from fastforest.cli.reading.columns import READERS, ColumnReader
from fastforest.cli.reading.numbers import DIGITS
from fastforest.cli.reading.source import ROW, Source
from fastforest.cli.reading.text import all_fit, level_matcher
from fastforest.cli.reading.totals import Totals
from fastforest.cli.record import Record


class NewRows:
    """`columns` are the file's names for the model's features, in the model's order.

    `others` are the further columns to read, and what each holds.
    """

    def __init__(
        self, schema: Schema, record: Record, source: Source, others: Mapping[str, str]
    ) -> None:
        self._source, self._labels, self.totals = source, schema.labels, Totals(source)
        self.columns = _feature_columns(source, schema.labels, schema.names is not None, [*others])
        source.flags = source.flags._replace(
            missing=(missing := [*record.missing, *source.flags.missing]),
            numeric=source.find_all(source.flags.numeric, "--numeric"),
            date_format=source.flags.date_format or record.date_format,
            first_year=source.flags.first_year or record.first_year,
        )
        self._contents, self._matchers = dict(others), {}
        for name, feature in zip(self.columns, schema.features, strict=True):
            self._contents[name] = feature.content
            if feature.content not in READERS and feature.levels is not None:
                self._matchers[name] = level_matcher(feature.levels.values.tolist(), missing)
        trained = {
            name: record.spellings[label]
            for label in record.spellings
            for name in source.matches(label)
        }
        self._reader = ColumnReader(source, self._contents, trained)

    def batches(self) -> Generator[tuple[pa.Table, pa.Table, pa.Table], None, None]:
        """The cells as written, their values, and the table for `predict`.

        The next batch is read while the forest works on this one.
        """
        self._bare: list[int] = []
        batches = map(self._read, self._source.batches(list(self._contents)))
        with ThreadPoolExecutor(1) as thread:
            coming = thread.submit(next, batches, None)
            while (batch := coming.result()) is not None:
                coming = thread.submit(next, batches, None)
                yield batch
        if self._bare:  # such as a row of units under the header
            rows = counted(len(self._bare), "row")
            warn(f"Predicted {rows} with no value that the model uses, first row {self._bare[0]}.")

    def _read(self, table: pa.Table) -> tuple[pa.Table, pa.Table, pa.Table]:
        values = self._reader.read(table)
        self.totals.add(values, table[ROW])
        for name, match in self._matchers.items():
            values[name] = match(values[name])
        X = pa.table([values[name] for name in self.columns], names=self._labels)
        if X.num_columns > 1 and all(cells.null_count for cells in X.columns):
            is_bare = reduce(pc.and_, (cells.is_null() for cells in X.columns))
            self._bare += table[ROW].filter(is_bare).to_pylist()
        return table, pa.table(values), X


def _feature_columns(
    source: Source, labels: Sequence[str], is_named: bool, kept: Sequence[str]
) -> list[str]:
    positions = [str(j) for j in range(len(labels))]  # the header that pandas gives an array
    if not is_named and source.names == positions:
        return positions
    if is_named or set(labels) <= set(source.names):
        columns = [source.find(label, "the model") for label in labels]
        if len(set(columns)) < len(columns):  # "Age" stood in for "age" as well
            absent = [label for label in labels if label not in source.names]
            raise ValueError(f"{source.label} has no column {listed(absent)} for the model.")
        return columns
    named = [name for name in source.names if name]
    if source.separator and all_fit(pa.array(named), DIGITS):
        raise ValueError(f"{source.label} starts with numbers, not names. Pass --no-header.")
    columns = named if len(named) == len(labels) else [n for n in named if n not in kept]
    if len(columns) != len(labels):
        raise ValueError(
            f"The model was fitted without column names, so {source.label} must have just its "
            f"{counted(len(labels), 'column')}, in order, besides those of --keep. "
            f"It has {len(columns)}."
        )
    return [source.find(name, "the model") for name in columns]
