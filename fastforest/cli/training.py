"""Reads a file as training data: which columns, what each holds, and the task."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from fastforest._forest.threads import map_on_threads
from fastforest.cli import text
from fastforest.cli.columns import ColumnReader
from fastforest.cli.inference import infer_content
from fastforest.cli.messages import counted, listed, quoted
from fastforest.cli.sources import Source
from fastforest.cli.spelling import Spelling
from fastforest.cli.targets import as_targets, choose_task, distinct_values, has_value
from fastforest.cli.text import Cells


@dataclass(frozen=True)
class Request:
    """The flags of `fit` that bear on reading."""

    target: str
    task: str | None = None
    drop: Sequence[str] = ()
    categorical: Sequence[str] = ()
    numeric: Sequence[str] = ()
    weight: str | None = None
    group: str | None = None
    missing: Sequence[str] = ()
    decimal: str | None = None
    dates: str | None = None
    ignore_case: bool = False


class Rows(NamedTuple):
    """The arguments of `fit`."""

    X: pa.Table
    y: Cells
    sample_weight: Cells | None
    groups: Cells | None


class TrainingFile:
    task: str
    reason: str
    """Why it is that task."""
    n_rows: int
    n_unlabelled: int
    spellings: dict[str, Spelling]

    def __init__(self, source: Source, request: Request, n_threads: int = 1) -> None:
        self._source, self._request, self._n_threads = source, request, n_threads
        self.target = source.find(request.target, "--target")
        self._weight = request.weight and source.find(request.weight, "--weight")
        self._group = request.group and source.find(request.group, "--group")
        dropped, self._categorical, self._numeric = (
            {source.find(name, f"--{flag}") for name in source.split(getattr(request, flag))}
            for flag in ("drop", "categorical", "numeric")
        )
        if both := self._categorical & self._numeric:
            raise ValueError(f"Column {quoted(min(both))} is both --categorical and --numeric.")
        if self.target in {*dropped, self._weight, self._group}:
            raise ValueError("The --target column cannot be --drop, --weight or --group as well.")
        others = list(dict.fromkeys(filter(None, (self.target, self._weight, self._group))))
        excluded = {"", *dropped, *others}
        self.features = [name for name in source.names if name not in excluded]
        if not self.features:
            raise ValueError(f"{source.label} has no column to learn from besides the target.")
        for name in self.features:
            source.find(name, "training")  # which refuses a repeated name
        self._columns = self.features + others
        self._empty: list[str] = []

    def read(self) -> Rows:
        """The whole file at once."""
        table = self._source.read(self._columns)
        self._infer_contents(table)
        if self._source.separator:  # nothing says whether such a column is for numbers or text
            self._empty = [name for name in self.features if table[name].null_count == len(table)]
            self.features = [name for name in self.features if name not in self._empty]
            if not self.features:
                raise ValueError(f"{self._source.label} has no values besides the target's.")
        columns = self._reader().read(table, self._n_threads)
        self._choose_task(distinct_values([self._tidy(self.target, columns[self.target])]))
        if self.task == "classification" and pa.types.is_boolean(columns[self.target].type):
            columns[self.target] = _as_written(table[self.target], columns[self.target])
        rows = self._rows(columns)
        for name in self._columns:
            if text.is_text(columns[name]):
                _warn_of_spellings(name, columns[name], self._request.ignore_case)
        return rows

    def survey(self) -> None:
        """Prepares for `batches`, on a file that need not fit in memory."""
        self._infer_contents(next(self._source.batches(self._columns)))
        reader = self._reader([self.target])
        batches = (reader.read(table)[self.target] for table in self._source.batches([self.target]))
        self._choose_task(distinct_values(self._tidy(self.target, cells) for cells in batches))

    def batches(self) -> Iterator[Rows]:
        reader = self._reader()
        for table in self._source.batches(self._columns):
            if len((rows := self._rows(reader.read(table))).X):
                yield rows

    def _infer_contents(self, table: pa.Table) -> None:
        if not len(table):
            raise ValueError(f"{self._source.label} has a header but no rows.")
        found = map_on_threads(
            lambda name: self._content(name, table[name]), self._columns, self._n_threads
        )
        self._contents = {}
        for name, (content, looks_numeric) in zip(self._columns, found, strict=True):
            self._contents[name] = content
            if looks_numeric:
                warnings.warn(
                    f"Column {quoted(name)} is read as categories, though much of it looks like "
                    f"numbers. Pass --numeric {quoted(name)} or --categorical {quoted(name)}.",
                    stacklevel=1,
                )

    def _content(self, name: str, cells: Cells) -> tuple[str, bool]:
        if name == self.target and pa.types.is_nested(cells.type):
            raise ValueError(f"The target {quoted(name)} holds {cells.type}. Check --target.")
        is_quantity = name == self.target and self._request.task == "regression"
        if name in self._numeric or name == self._weight or is_quantity:
            return "number", False
        if name in self._categorical or name == self._group or not text.is_text(cells):
            return "text", False
        missing = self._request.missing
        content, doubt = infer_content(text.tidy(cells, missing) if missing else cells)
        if self._source.separator is None:  # whoever wrote the file chose text
            return "text", doubt or content == "number"
        if name == self.target and content != "number":
            return (content if self._request.task is None else "text"), doubt
        return content, doubt

    def _reader(self, names: Sequence[str] = ()) -> ColumnReader:
        request = self._request
        contents = {name: self._contents[name] for name in names or self._columns}
        reader = ColumnReader(
            self._source, contents, request.missing, (request.decimal, request.dates)
        )
        self.spellings = reader.spellings
        return reader

    def _choose_task(self, survey: tuple[Cells, int, int]) -> None:
        values, self.n_rows, self.n_unlabelled = survey
        self.task, self.reason = choose_task(self.target, values, self.n_rows, self._request.task)
        self._distinct_targets = values

    def _tidy(self, name: str, cells: Cells) -> Cells:
        if name == self.target and pa.types.is_dictionary(cells.type):
            cells = cells.cast(cells.type.value_type)
        if not text.is_text(cells):
            return cells
        cells = text.normalize(text.tidy(cells, self._request.missing), "NFC")
        if self._request.ignore_case:
            return text.respell(cells, text.rarer_spellings(cells))
        return cells

    def _rows(self, columns: dict[str, Any]) -> Rows:
        for name, cells in columns.items():
            columns[name] = self._tidy(name, cells)
        table, labelled = pa.table(columns), has_value(columns[self.target])
        if not pc.all(labelled).as_py():
            table = table.filter(labelled)
        y = as_targets(table[self.target], self.task, self._distinct_targets)
        extras = (table[name] if name else None for name in (self._weight, self._group))
        X = table.select(self.features)
        for j, name in enumerate(self.features):
            if name in self._categorical and not text.is_text(X[name]):
                X = X.set_column(j, name, X[name].dictionary_encode())
        return Rows(X, y, *extras)

    def left_out(self) -> list[str]:
        """What the model does not learn from, though no flag said so."""
        n_unnamed = self._source.names.count("")
        return [
            *[f"{counted(self.n_unlabelled, 'row')} without a target"] * (self.n_unlabelled > 0),
            *[f"{counted(n_unnamed, 'column')} without a name"] * (n_unnamed > 0),
            *[f"the empty {listed(self._empty)}"] * bool(self._empty),
        ]


def _as_written(cells: Cells, truths: Cells) -> Cells:
    """Classes keep the file's spelling of true and false."""
    if not text.is_text(cells):
        return truths
    cells = text.blank(text.tidy(cells), truths.is_null())
    return text.respell(cells, text.rarer_spellings(cells))


def _warn_of_spellings(name: str, cells: Cells, ignore_case: bool) -> None:
    if ignore_case or pc.count_distinct(cells).as_py() > text.MOST_WORDS:
        return
    if twins := text.rarer_spellings(cells):
        rare, usual = map(quoted, next(iter(twins.items())))
        warnings.warn(
            f"Column {quoted(name)} has both {usual} and {rare}, which are kept apart. "
            "Pass --ignore-case if they are one.",
            stacklevel=1,
        )
