"""Reads a file's rows as a model's training rows were read."""

import warnings
from collections.abc import Sequence
from functools import reduce
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from fastforest.cli import text
from fastforest.cli.columns import READERS, ColumnReader
from fastforest.cli.memory import recall
from fastforest.cli.messages import counted, listed, quoted
from fastforest.cli.numbers import NUMBER
from fastforest.cli.sources import Source
from fastforest.cli.spelling import Spelling
from fastforest.cli.text import Cells, Vocabulary


class NewRows:
    """`columns` are the file's names for the model's features, in the model's order."""

    def __init__(
        self,
        model: Any,
        source: Source,
        kept: Sequence[str],
        missing: Sequence[str],
        conventions: Sequence[str | None],
    ) -> None:
        schema, memory = model._schema, recall(model)
        self._labels = schema.labels
        self.columns = _feature_columns(source, schema.labels, schema.names is not None, kept)
        self._missing = [*memory.missing, *missing]
        self._n_without_values = 0
        contents, trained, self._vocabularies = {}, {}, {}
        for name, label, feature in zip(self.columns, schema.labels, schema.features, strict=True):
            contents[name] = feature.content if feature.content in READERS else "text"
            if memory.target is not None:
                trained[name] = memory.spellings.get(label, Spelling())
            if feature.content == "text":
                self._vocabularies[name] = Vocabulary(feature.levels.values.tolist())
        self._reader = ColumnReader(source, contents, self._missing, conventions, trained)

    def read(self, table: pa.Table) -> Any:
        """The next batch, ready for `predict`."""
        columns = self._reader.read(table)
        for name, vocabulary in self._vocabularies.items():
            columns[name] = vocabulary.match(_as_text(columns[name]), self._missing)
        if len(columns) > 1 and all(cells.null_count for cells in columns.values()):
            has_value = reduce(pc.or_, (cells.is_valid() for cells in columns.values()))
            self._n_without_values += pc.sum(pc.invert(has_value)).as_py()
        return pa.table(list(columns.values()), names=self._labels)

    def warn_of_oddities(self) -> None:
        if self._n_without_values:  # such as a row of units under the header
            rows = counted(self._n_without_values, "row")
            warnings.warn(f"Predicted {rows} with no value that the model uses.", stacklevel=1)
        for name, vocabulary in self._vocabularies.items():
            if vocabulary.n_unseen:
                warnings.warn(
                    f"Column {quoted(name)} has {counted(vocabulary.n_unseen, 'cell')} of no level "
                    f"seen in training, such as {quoted(vocabulary.example)}.",
                    stacklevel=1,
                )


def _as_text(cells: Cells) -> Cells:
    return cells if text.is_text(cells) else cells.cast(pa.string())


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
    if source.separator and text.all_fit(pa.array(named), NUMBER):
        raise ValueError(f"{source.label} starts with numbers, not names. Pass --no-header.")
    columns = named if len(named) == len(labels) else [n for n in named if n not in kept]
    if len(columns) != len(labels):
        raise ValueError(
            f"The model was fitted without column names, so {source.label} must have just its "
            f"{counted(len(labels), 'column')}, in order, besides those of --keep. "
            f"It has {len(columns)}."
        )
    return [source.find(name, "the model") for name in columns]
