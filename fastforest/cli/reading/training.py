"""Reads a file as training data: which columns, what each holds, and the task."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from fastforest._core.threads import map_on_threads
from fastforest.cli.messages import counted, listed, quoted, warn
from fastforest.cli.options import NO_LABELS, Spelling
from fastforest.cli.reading import targets, text
from fastforest.cli.reading.columns import ColumnReader
from fastforest.cli.reading.inference import infer_content
from fastforest.cli.reading.source import ROW, Source
from fastforest.cli.reading.text import Cells
from fastforest.cli.reading.totals import Totals


class Request(NamedTuple):
    """The flags of `fit` that say what each column is for."""

    target: str
    """Empty for a kind of forest that has none."""
    task: str | None = None
    drop: Sequence[str] = ()
    categorical: Sequence[str] = ()
    weight: str | None = None
    group: str | None = None
    ignore_case: bool = False


class Rows(NamedTuple):
    """The arguments of `fit`."""

    X: pa.Table
    y: Cells | None
    sample_weight: Cells | None
    groups: Cells | None
    treatment: Any = None
    propensity: Any = None


class TrainingFile:
    task: str
    reason: str
    """Why it is that task."""
    n_rows: int
    event: str | None = None
    event_labels = NO_LABELS
    treatment: str | None = None

    def __init__(
        self, source: Source, request: Request, roles: Mapping[str, str] | None = None
    ) -> None:
        """`roles` has, by their flags, further columns that are no features."""
        self._source, self._request = source, request
        self.target = request.target and source.find(request.target, "--target")
        self._weight = request.weight and source.find(request.weight, "--weight")
        self._group = request.group and source.find(request.group, "--group")
        dropped = source.find_all(request.drop, "--drop")
        self._categorical = set(source.find_all(request.categorical, "--categorical"))
        self._numeric = set(source.find_all(source.flags.numeric, "--numeric"))
        if both := self._categorical & self._numeric:
            raise ValueError(f"Column {quoted(min(both))} is both --categorical and --numeric.")
        if self.target in {*dropped, self._weight, self._group}:
            raise ValueError("The --target column cannot be --drop, --weight or --group as well.")
        self._others = list(dict.fromkeys(filter(None, (self.target, self._weight, self._group))))
        for flag, name in (roles or {}).items():
            if name in self._others:
                raise ValueError(f"The {flag} column {quoted(name)} is given for another flag too.")
            self._others.append(name)
        excluded = {"", *dropped, *self._others}
        self.features = [
            source.find(name, "training") for name in source.names if name not in excluded
        ]
        if not self.features:
            raise ValueError(f"{source.label} has no column to learn from besides the target.")
        self._empty: list[str] = []
        self._left_out: list[str] = []
        self._contents: dict[str, str] = {}
        self.spellings: dict[str, Spelling] = {}

    def read(self) -> Rows:
        """The whole file at once."""
        table, values = self._read_values()
        if not self.target:
            self.task, self.n_rows = str(self._request.task), len(values)
            return self._rows(values, self.features)
        self._choose_task([values[self.target]])
        if self.task == "classification" and self._source.separator:
            labels = targets.as_written(
                table[self.target], values[self.target], self._request.ignore_case
            )
            values = values.set_column(len(self.features), self.target, labels)
            self._distinct = pc.unique(labels).drop_null()
        _warn_of_spellings(values.select([self.target]))
        return self._labelled_rows(values, self.features)

    def _read_values(self) -> tuple[pa.Table, pa.Table]:
        """The cells as they are written, and their values."""
        table = self._infer_contents(whole=True)
        if self._source.separator:  # nothing says whether such a column is for numbers or text
            self._empty = [name for name in self.features if table[name].null_count == len(table)]
            self.features = [name for name in self.features if name not in self._empty]
            if not self.features:
                raise ValueError(f"{self._source.label} has no values besides the target's.")
        totals = Totals(self._source)
        values = next(self._values([table], self.features + self._others, totals))
        if row := totals.leave_out():
            values, table = (each.filter(pc.not_equal(table[ROW], row)) for each in (values, table))
        named = [*self.features, *filter(None, [self._group])]
        _warn_of_spellings(values.select(named))
        return table, values

    def scan(self) -> None:
        """Prepares for `batches`, on a file that need not fit in memory."""
        self._infer_contents(whole=False)
        tables = self._values(self._source.batches([self.target]), [self.target])
        self._choose_task(table[0] for table in tables)

    def batches(self, features: Sequence[str] = ()) -> Iterator[Rows]:
        """With the features named, or else all."""
        names, totals = [*(features or self.features), *self._others], Totals(self._source)
        for values in self._values(self._source.batches(names), names, totals):
            if len((rows := self._labelled_rows(values, features or self.features)).X):
                yield rows
        if not features and (row := totals.find() or totals.find(times=2)):
            raise ValueError(f"Row {row} sums the others. Pass --skip-rows {row} or --keep-totals.")

    def _infer_contents(self, whole: bool) -> pa.Table:
        """From the first batch, which it gives."""
        names = self.features + self._others
        if not (first := list(islice(self._source.batches(names, whole), 1 + whole))):
            raise ValueError(f"{self._source.label} has a header but no rows.")
        table = first[0][:-1] if self._source.named_total else first[0]
        found = map_on_threads(lambda name: self._content(name, table[name]), names, pa.cpu_count())
        for name, (content, example) in zip(names, found, strict=True):
            self._contents[name] = content
            if example is not None:
                warn(
                    f"Column {quoted(name)} is read as categories, though it looks like numbers or "
                    f"dates, such as {quoted(example)}. Pass --categorical {quoted(name)} if that "
                    f"is right, or else --numeric {quoted(name)} or a --date-format."
                )
        return table

    def _content(self, name: str, cells: Cells) -> tuple[str, str | None]:
        if name in self._contents:
            return self._contents[name], None
        task = self._request.task if name == self.target else None
        if name == self.target and pa.types.is_nested(cells.type):
            raise ValueError(f"The target {quoted(name)} holds {cells.type}. Check --target.")
        if name in self._numeric or name == self._weight or task == "regression":
            return "number", None
        if name in self._categorical or name == self._group or not text.is_text(cells):
            return "text", None
        content, example = infer_content(cells, self._source.flags)
        if task == "classification":  # labels, of which only the gaps depend on what they look like
            return ("labels" if content != "text" and self._source.separator else "text"), None
        is_asked = content == "datetime" and self._source.flags.date_format
        if self._source.separator or content == "text" or is_asked:
            return content, example
        return "text", str(cells.drop_null()[0])  # whoever wrote the Parquet file chose text

    def _values(
        self, tables: Iterable[pa.Table], names: Sequence[str], totals: Totals | None = None
    ) -> Iterator[pa.Table]:
        reader = ColumnReader(self._source, {name: self._contents[name] for name in names})
        for table in tables:
            columns = reader.read(table)
            self.spellings |= reader.spellings
            if totals:
                totals.add(columns, table[ROW])
            yield pa.table({name: self._tidy(name, cells) for name, cells in columns.items()})

    def _tidy(self, name: str, cells: Cells) -> Cells:
        if name == self.target and pa.types.is_dictionary(cells.type):
            cells = cells.cast(cells.type.value_type)
        if not text.is_text(cells):
            return cells
        cells = text.respell(cells, lambda cell: text.as_level(cell, self._source.flags.missing))
        cells = text.without_gaps(cells) if self._contents[name] == "labels" else cells
        return text.merge_spellings(cells) if self._request.ignore_case else cells

    def _choose_task(self, batches: Iterable[Cells]) -> None:
        self._distinct, self.n_rows, n_unlabelled = targets.distinct_values(batches)
        if n_unlabelled:
            self._left_out.append(f"{counted(n_unlabelled, 'row')} without a target")
        self.task, self.reason = targets.choose_task(
            self.target, self._distinct, self.n_rows, self._request.task
        )

    def _labelled_rows(self, table: pa.Table, features: Sequence[str]) -> Rows:
        if not pc.all(labelled := targets.has_value(table[self.target])).as_py():
            table = table.filter(labelled)
        y = targets.as_targets(table[self.target], self.task, self._distinct)
        return self._rows(table, features)._replace(y=y)

    def _rows(self, table: pa.Table, features: Sequence[str]) -> Rows:
        X = table.select(features)
        for j, name in enumerate(features):
            if name in self._categorical and not text.is_text(X[name]):
                X = X.set_column(j, name, X[name].dictionary_encode())
        weights, groups = (table[name] if name else None for name in (self._weight, self._group))
        return Rows(X, None, weights, groups)

    def left_out(self) -> list[str]:
        """What the model does not learn from, though no flag said so."""
        n_unnamed = self._source.names.count("")
        return [
            *self._left_out,
            *[f"{counted(n_unnamed, 'column')} without a name"] * (n_unnamed > 0),
            *[f"the empty {listed(self._empty)}"] * bool(self._empty),
        ]


def _warn_of_spellings(table: pa.Table) -> None:
    for name, cells in zip(table.column_names, table.columns, strict=True):
        if not text.is_text(cells) or len(levels := pc.unique(cells)) > text.MOST_WORDS:
            continue
        if text.rarer_spellings(levels):  # which needs no counts
            rare, usual = map(quoted, next(iter(text.rarer_spellings(cells).items())))
            warn(
                f"Column {quoted(name)} has both {usual} and {rare}, which are kept apart. "
                "Pass --ignore-case if they are one."
            )
